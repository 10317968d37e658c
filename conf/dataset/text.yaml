defaults:
  - override /target@_global_.target: causal_lm
  - override /regressor@_global_.regressor: language_model

_target_: mia.data.sources.text.TextFile
path: ???
text: null  # the column of strings or of messages; null: told by its name
prompt: []  # with `answer`, in place of `text`
answer: null
label: null  # for target=text_classifier
chunk: null  # cut texts into chunks of so many words, which stay together as one person
encoding: utf-8-sig
sheet: null  # of a workbook; null: the only one with content
