"""The families whose blocks are shaped like BERT's, and transformers' names for their parts."""

# The query, key, value, output, norm, feed-forward expansion, contraction and norm.
_BERT = (
    "attention.self.query", "attention.self.key", "attention.self.value", "attention.output.dense",
    "attention.output.LayerNorm", "intermediate.dense", "output.dense", "output.LayerNorm",
)  # fmt: skip
BLOCK_PARTS = dict.fromkeys(("bert", "roberta", "xlm-roberta", "camembert"), _BERT)
BLOCK_PARTS["mpnet"] = (
    "attention.attn.q", "attention.attn.k", "attention.attn.v", "attention.attn.o",
    "attention.LayerNorm", *_BERT[-3:],
)  # fmt: skip
BLOCK_PARTS["distilbert"] = (
    "attention.q_lin", "attention.k_lin", "attention.v_lin", "attention.out_lin",
    "sa_layer_norm", "ffn.lin1", "ffn.lin2", "output_layer_norm",
)  # fmt: skip
PACKED_FAMILIES = (*BLOCK_PARTS, "modernbert")
