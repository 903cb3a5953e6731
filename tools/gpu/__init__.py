"""The parts of tools/gpu_check.py.

command    the order of the parts and their shares of the time
lab        what the parts share, and the processes that they start; child is those processes' end
machine    the card, the driver and the packages
bench      the race against PyTorch; rows lists the work, and trials checks and times it
suite      the tests marked `gpu`
sanitizer  compute-sanitizer on every kernel
epochs     an epoch of each built-in model
report     the JSON file and the table

The first process imports only the standard library and never touches the GPU, so that it can
report whatever happens to the others. The functions that run in those import for themselves.
"""
