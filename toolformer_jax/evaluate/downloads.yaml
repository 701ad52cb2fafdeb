# Each data set, under the name of its folder. `files` maps a path in that folder to what goes there: the
# download itself, or members of it if it is an archive. Where `url` ends in a slash, it maps each file under
# that address to its checksum.
# Checksums: TFDS's records for triviaqa and mlqa; other projects that pin the file for svamp and wikitext-2-raw;
# a copy of the file for the rest (those of webquestions and nq-open agree with TFDS's records).
lama:
  url: https://dl.fbaipublicfiles.com/LAMA/data.zip
  licence: CC BY-NC 4.0
  credit: Petroni et al. 2019; T-REx by Elsahar et al. 2018; Google-RE by Google
  files:
    relations.jsonl: data/relations.jsonl
    Squad/test.jsonl: data/Squad/test.jsonl
    Google_RE/: data/Google_RE/*_test.jsonl
    TREx/: data/TREx/P*.jsonl
asdiv:
  url: https://raw.githubusercontent.com/chaochun/nlu-asdiv-dataset/883f90a9a65bf00304ba8f37423910fe743abc47/dataset/ASDiv.xml
  sha256: ef8904068482919ac48c8eeaaf6df344b8a308ba66d048c2d4d87eab82dc4929
  licence: CC BY-NC 4.0
  credit: Miao, Liang and Su 2020
  files: {ASDiv.xml: }
svamp:
  url: https://raw.githubusercontent.com/arkilpatel/SVAMP/689d7ccac74b9983a2ac7cc3b264f441b99e7c53/SVAMP.json
  sha256: 5be77703a6d891ae476d7c082787ad361392aa02453b132516cdd5f4e7934e3e
  licence: MIT
  credit: Patel, Bhattamishra and Goyal 2021
  files: {SVAMP.json: }
mawps:
  url: https://raw.githubusercontent.com/LYH-YF/MWPToolkit/0993beb336c286a0f974d58834e932cf65e32249/dataset/mawps-single/mawps_source.json
  sha256: 3c4894b3b7318982b8ac0ce93a76634f1d2754e8abd58bb1314a9dffe58874ba
  licence: none stated
  credit: Koncel-Kedziorski et al. 2016; MWPToolkit's copy, as the authors' repository holds no data
  files: {mawps.json: }
webquestions:
  url: https://raw.githubusercontent.com/percyliang/sempre/6d0da57608c0dd9ada3ac1fe26df4311003f4a5e/data/webquestions/webquestions.examples.test.json
  sha256: e3d4550e90660aaabe18458ba34b59f2624857273f375af7353273ce8b84ce6e
  licence: CC BY 4.0
  credit: Berant, Chou, Frostig and Liang 2013
  files: {webquestions.examples.test.json: }
nq-open:
  url: https://raw.githubusercontent.com/google-research-datasets/natural-questions/fb26a3073b1fe636c97302890a27b491d6530130/nq_open/NQ-open.dev.jsonl
  sha256: f15567f38099f3615f5b8a685c0aef449c11ad90d3da3735e8d1b98115b40616
  licence: CC BY-SA 3.0
  credit: Kwiatkowski et al. 2019; Lee, Chang and Toutanova 2019
  files: {NQ-open.dev.jsonl: }
triviaqa:
  url: https://nlp.cs.washington.edu/triviaqa/data/triviaqa-unfiltered.tar.gz
  sha256: 7f0c94207fd0a1eb7bba3d52cdfe0735c98de850b9e5aa4e75f2776ef9a531d0
  licence: Apache-2.0
  credit: Joshi, Choi, Weld and Zettlemoyer 2017
  files: {unfiltered-web-dev.json: triviaqa-unfiltered/unfiltered-web-dev.json}
mlqa:
  url: https://dl.fbaipublicfiles.com/MLQA/MLQA_V1.zip
  sha256: 246e8089933d13007fe80684d5c5c0713d6834cf8b3b4a0ec7c66f0a0d2baac8
  licence: CC BY-SA 3.0
  credit: Lewis, Oğuz, Rinott, Riedel and Schwenk 2019
  files:
    dev/: MLQA_V1/dev/dev-context-en-question-*.json
    test/: MLQA_V1/test/test-context-en-question-*.json
templama:
  url: https://storage.googleapis.com/gresearch/templama/test.json
  licence: none stated (its facts are Wikidata's, CC0)
  credit: Dhingra et al. 2022
  files: {test.json: }
wikitext-2-raw:
  url: https://huggingface.co/datasets/Salesforce/wikitext/resolve/b08601e04326c79dfdd32d625aee71d232d685c3/wikitext-2-raw-v1/test-00000-of-00001.parquet
  sha256: 5f1bea067869d04849c0f975a2b29c4ff47d867f484f5010ea5e861eab246d91
  licence: CC BY-SA, as Wikipedia
  credit: Merity, Xiong, Bradbury and Socher 2016
  files: {test.parquet: }
gsm8k:
  url: https://raw.githubusercontent.com/openai/grade-school-math/3101c7d5072418e28b9008a6636bde82a006892c/grade_school_math/data/train.jsonl
  sha256: 17f347dc51477c50d4efb83959dbb7c56297aba886e5544ee2aaed3024813465
  licence: MIT
  credit: Cobbe et al. 2021
  files: {train.jsonl: }
bfcl:
  url: https://raw.githubusercontent.com/ShishirPatil/gorilla/6ea57973c7a6097fd7c5915698c54c17c5b1b6c8/berkeley-function-call-leaderboard/bfcl_eval/data/
  licence: Apache-2.0
  credit: Patil et al. 2025
  files:
    BFCL_v4_irrelevance.json: 2b6ed4c2e992cdcf5f1678a701851f944bef7550ee026ed1ddb89efed5be01a6
    BFCL_v4_multiple.json: aef168155ebd74b7ac2401198b201343bc7d16d7a3d7e0d4e6d8ee82c6969b2a
    BFCL_v4_parallel.json: 19f51a82eff42e5d62541aa500115a056eb78f437c2ba1f10415fd7c8e5dda84
    BFCL_v4_simple_python.json: 82dd63ba502eb2520c6b5d1d9a5c4b590e03ff261565175561f6228a367d1991
    possible_answer/BFCL_v4_multiple.json: 244e00ce9395df948bcafc7bee64e8f9c87ef70887587d83cae45b13699f3047
    possible_answer/BFCL_v4_parallel.json: 8a6aa19c1adddc6a5a2f7e40f9dbf30cc7e95815e7b830c90589ab318229e0f0
    possible_answer/BFCL_v4_simple_python.json: 90cd5bc653690ee8e459b5b3f3fc9458606f7f3fcbf795bb51b7dc581f8c86dc
