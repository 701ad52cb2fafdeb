"""Language modelling on the annotated corpus."""
