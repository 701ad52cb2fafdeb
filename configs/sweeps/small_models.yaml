# The two recipes for math word problems, in one report.
evaluate:
  limit: 600
models:
  gpt2-124m: {extends: gpt2_math}
  smollm2-360m: {extends: smollm2_math}
