"""An all-reduce across a gang, on cpus. Each member adds its rank plus one, and prints the sum.

    offerpack run --gang 2 --mem 1G --uri "$PWD/examples/all_reduce.py" -- torchrun all_reduce.py

The hosts need PyTorch, and must be able to read the URI. torchrun takes no flags, since it finds
the gang's size, its own rank and the meeting point in the variables that offerpack sets.
"""

import torch
import torch.distributed as distributed

distributed.init_process_group("gloo")
rank, size = distributed.get_rank(), distributed.get_world_size()
total = torch.tensor(rank + 1)
distributed.all_reduce(total)
print(f"rank {rank} of {size}: the sum is {total.item()}")
distributed.destroy_process_group()
