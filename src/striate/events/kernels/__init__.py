"""How `events` compiles its loops, and the small ones. The sampler has a folder of its own."""

from functools import partial

from striate.operators.kernels import compiler

# All values here are finite, which lets a maximum be vectorised. No kernel allocates, so none needs
# reference counts, whose atomic updates would cost more than the small loops between them.
kernel = partial(compiler.kernel, fastmath=True, _nrt=False)
# A call would copy every field of the tuples that it is passed.
subroutine = partial(compiler.subroutine, fastmath=True, _nrt=False, forceinline=True)
