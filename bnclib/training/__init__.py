"""Training, from the inside out.

`objectives` and `batch` make one step, and `graph` captures it on a GPU. `records` measures. `loop` is the one
training loop. `plan` lists the work, each `worker` process claims some of it, and `launch` or `slurm` starts them.
"""
