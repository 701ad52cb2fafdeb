# The two recipes for math word problems that have the paper's objective, in one report.
models:
  gpt2-124m: {extends: gpt2_math_paper, evaluate: {limit: 600}}
  smollm2-360m: {extends: smollm2_math, evaluate: {limit: 300}}
