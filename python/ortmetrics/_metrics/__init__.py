"""From row facts to sums, and from sums to values and intervals."""
