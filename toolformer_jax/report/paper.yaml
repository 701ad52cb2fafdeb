# Tables 3 to 9 of Schick et al. 2023 (arXiv 2302.04761 v1). The columns are GPT-J, GPT-J + CC, Toolformer
# (disabled), Toolformer and GPT-3 175B. `records` is the size of the whole published set.
lama_squad:
  scores: [17.8, 19.2, 22.1, 33.8, 26.8]
  records: 305
lama_google_re:
  scores: [4.9, 5.6, 6.3, 11.5, 7.0]
  note: &templates Statements are made from LAMA's templates; the paper does not say how it made them.
lama_trex:
  scores: [31.9, 33.2, 34.9, 53.5, 39.8]
  records: 34039
  note: *templates
  top_k:  # All, with a call, without a call, and the share with a call.
    0: [34.9, null, 34.9, 0.0]
    1: [47.8, 53.0, 44.3, 40.3]
    3: [52.9, 58.0, 29.0, 82.8]
    10: [53.5, 54.0, 22.5, 98.1]
asdiv:
  scores: [7.5, 9.6, 14.8, 40.4, 14.0]
  records: 2305
  note: Problems whose answer is not one number are left out.
svamp:
  scores: [5.2, 5.0, 6.3, 29.4, 10.0]
  records: 1000
mawps:
  scores: [9.9, 9.3, 15.0, 44.0, 19.8]
  records: 2373
  note: MAWPS has several selections, and the paper does not name its own.
webquestions:
  scores: [18.5, 18.4, 18.9, 26.3, 29.0]
  records: 2032
  top_k:
    0: [18.9, null, 18.9, 0.0]
    1: [19.3, 17.1, 19.9, 8.5]
    3: [26.3, 26.5, 6.6, 99.3]
    10: [26.3, 26.4, null, 100.0]
nq:
  scores: [12.8, 12.2, 12.6, 17.7, 22.6]
  records: 3610
triviaqa:
  scores: [43.9, 45.6, 46.7, 48.8, 65.9]
  note: &split The paper does not name its split.
mlqa_es: {scores: [15.2, 15.7, 19.8, 20.6, 3.4], note: *split}
mlqa_de: {scores: [16.5, 14.9, 11.9, 13.5, 1.1], note: *split}
mlqa_hi: {scores: [1.3, 0.5, 1.2, 1.4, 0.1], note: *split}
mlqa_vi: {scores: [8.2, 8.3, 10.1, 10.6, 1.7], note: *split}
mlqa_zh: {scores: [18.2, 13.7, 15.0, 16.8, 17.7], note: *split}
mlqa_ar: {scores: [8.2, 4.6, 3.1, 3.7, 0.1], note: *split}
templama:
  scores: [13.7, 12.9, 12.7, 16.3, 15.5]
  records: 34963
  note: The calendar gives 1 July of each fact's year; the paper does not say what it gave.
dateset:
  scores: [3.9, 2.9, 5.9, 27.3, 0.8]
  note: The paper's questions were not released. These are of the same kinds, with other dates and wordings.
wikitext:
  scores: [9.9, 10.3, 10.3, null, null]
  note: Perplexity depends on the tokenizer and the windows, and the paper names neither version nor windows.
held_out:
  scores: [10.6, 10.5, 10.5, null, null]
  note: The paper's text is 10,000 documents of its own CCNet subset.
