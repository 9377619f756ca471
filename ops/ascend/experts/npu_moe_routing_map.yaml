- ops: &all >-
    npu_moe_token_permute_with_routing_map npu_moe_token_permute_with_routing_map_grad
    npu_moe_token_unpermute_with_routing_map _npu_moe_token_unpermute_with_routing_map
    npu_moe_token_unpermute_with_routing_map_grad
  rule: operator-not-on-chip
  source: &def "ops-transformer: moe/moe_token_*_with_routing_map*, the files *_def.cpp"
  chips: [910A, 310P]

- ops: *all
  source: *def
  dtypes:
    tokens permuted_tokens probs: f16 bf16 f32
    routing_map: bool i8
    sorted_indices out_index permuted_token_id: i32

- ops: npu_moe_token_permute_with_routing_map
  source: "ops-transformer: moe/moe_token_permute_with_routing_map/README.md"
  chips: [A2]
  require:
    "max(routing_map.shape) < 2**24 - 1": "Each size of `routing_map` has to be below 2^24 - 1."
    "drop_and_pad or num_out_tokens // tokens.shape[0] <= 512":
      Without `drop_and_pad`, a token may have at most 512 experts.
