# For `accelerate launch --config_file`: shards the Kinema4D model over GPUs. See docs/training.md.
# Give --num_processes, and for several machines --num_machines, --machine_rank and --main_process_ip.
compute_environment: LOCAL_MACHINE
distributed_type: FSDP
# The model sets its own precision: a bfloat16 base, with fp32 for what is trained.
mixed_precision: "no"
num_machines: 1
num_processes: 8
machine_rank: 0
main_process_port: 29500
rdzv_backend: static
use_cpu: false
fsdp_config:
  fsdp_version: 2
  fsdp_auto_wrap_policy: TRANSFORMER_BASED_WRAP
  fsdp_transformer_layer_cls_to_wrap: WanTransformerBlock
  fsdp_reshard_after_forward: true
  fsdp_offload_params: false
  fsdp_cpu_ram_efficient_loading: false
  # The model checkpoints each block itself.
  fsdp_activation_checkpointing: false
