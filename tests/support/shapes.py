"""Shapes that between them reach every path through the kernels."""

# [outer, classes, inner]; the comments name what CUDA and then the CPU do with them.
LAYOUTS = [
    (9000, 2, 1),  # several tiles; transposed blocks
    (2500, 21, 1),  # tiles; short rows
    (900, 24, 1),  # one lane on whole vectors
    (1500, 32, 1),  # a few lanes on whole vectors
    (400, 131, 1),  # strips of contiguous rows
    (300, 1201, 1),  # lanes with unaligned ends; long rows
    (20, 9001, 1),  # a block for each row; several pieces
    (2, 300_001, 1),  # rows split among blocks and tasks
    (700, 5, 3),  # tiles of whole slabs; slabs packed by short copies
    (300, 16, 2),  # tiles of padded slabs; slabs transposed by lanes
    (200, 7, 13),  # slabs packed by longer copies
    (7, 21, 100),  # a slab read in place
    (3, 40, 700),  # in bands
    (2, 3, 9001),  # tiles with a run for each class; part of a slab
    (3, 19, 1027),
    (2, 11, 3072),  # aligned runs; short bands
    (2, 150, 400),  # strips of whole rows
    (2, 300, 333),  # strips of several tiles; several pieces across
    (9, 700, 2),  # strips of several slabs; transposed slabs
    (40, 272, 4),  # strips of padded slabs
    (5, 300, 7),
    (4, 140, 19),  # transposed into short rows
    (1, 20_001, 17),  # strided and split
    (1, 70_001, 3),
]


# (indices, output rows, shape of a row)
SCATTERS = [
    (0, 5, (3,)),
    (0, 50_000, ()),
    (9, 4, (0,)),
    (100, 7, ()),  # one block of bins
    (300_000, 1000, ()),  # many blocks of bins; private tables
    (50_000, 3000, ()),  # bins with fewer warps
    (20_000, 10, (3, 7)),
    (20, 90_000, ()),  # sorted, in one chunk
    (400_000, 300_000, ()),  # sorted, in several rounds; owners
    (70_000, 30_000, (3,)),
    (9000, 5000, (64,)),  # rows of whole vectors
    (3000, 9000, (67,)),
]
