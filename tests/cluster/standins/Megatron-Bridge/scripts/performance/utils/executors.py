"""What the launcher asks Slurm for, besides what it is told to."""


def shape(nodes, gpus_per_node):
    options = dict(nodes=nodes, ntasks_per_node=gpus_per_node)  # noqa: C408
    if gpus_per_node == 4:
        segment = nodes
        options.update(segment=segment)
    return options
