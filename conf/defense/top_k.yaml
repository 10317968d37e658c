_target_: mia.defenses.top_k.TopK
k: 3
