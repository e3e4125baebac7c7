# The arguments of Hugging Face's Trainer.
output_dir: out
use_cpu: true
ddp_backend: gloo
max_steps: 40
per_device_train_batch_size: 8
learning_rate: 5.0e-5
gradient_checkpointing: false
logging_steps: 10
disable_tqdm: true
save_strategy: "no"
