"""Trains a tiny GPT-2 from scratch with Hugging Face's Trainer. Give it a YAML file of Trainer's arguments."""

import sys

import torch
from transformers import GPT2Config, GPT2LMHeadModel, HfArgumentParser, Trainer, TrainingArguments

WORDS, LENGTH, SAMPLES = 256, 64, 4_096


def main() -> None:
    [arguments] = HfArgumentParser(TrainingArguments).parse_yaml_file(sys.argv[1])
    torch.manual_seed(0)
    # Each sample counts upwards from a random word, which is easy to learn and needs no download.
    tokens = (torch.randint(WORDS, (SAMPLES, 1)) + torch.arange(LENGTH)) % WORDS
    sizes = {"vocab_size": WORDS, "n_positions": LENGTH, "n_embd": 128, "n_layer": 4, "n_head": 4}
    model = GPT2LMHeadModel(GPT2Config(**sizes, bos_token_id=0, eos_token_id=0, use_cache=False))
    Trainer(model, arguments, train_dataset=[{"input_ids": each, "labels": each} for each in tokens]).train()
    torch.distributed.destroy_process_group()


if __name__ == "__main__":
    main()
