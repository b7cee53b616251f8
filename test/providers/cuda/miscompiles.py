"""Looks through the module's PTX for code that ptxas is known to get wrong, which no test on the host can show.

ptxas fuses two 32-bit minimums or maximums into one instruction, and drops the sign of an operand that was negated. The
compiler writes such code by itself, to count the turns of a loop that it unrolls. FRIT_NO_UNROLL prevents that.
"""

import re
import sys
import unittest
from pathlib import Path

NEGATION = re.compile(r"neg\.s32\s+(%r\d+)")
EXTREME = re.compile(r"(?:min|max)\.[su]32\s+(%r\d+), (\S+), (\S+);")


def drops_a_sign(kernel):
    negated, extremes = set(NEGATION.findall(kernel)), EXTREME.findall(kernel)
    results = {result for result, *_ in extremes}
    operands = {operand for _, *pair in extremes for operand in pair}
    return any(negated & {*pair} and (result in operands or results & {*pair}) for result, *pair in extremes)


class Miscompiles(unittest.TestCase):
    def test_the_pattern_is_found_in_either_order(self):
        self.assertTrue(drops_a_sign("neg.s32 %r2, %r1; min.s32 %r4, %r3, %r2; min.s32 %r6, %r4, %r5;"))
        self.assertTrue(drops_a_sign("max.s32 %r4, %r3, %r5; neg.s32 %r2, %r1; max.s32 %r6, %r4, %r2;"))
        self.assertFalse(drops_a_sign("neg.s32 %r2, %r1; min.s32 %r4, %r3, %r2;"))

    def test_no_kernel_has_it(self):
        kernels = MODULE.read_bytes().decode("latin-1").split(".entry ")[1:]
        self.assertGreater(len(kernels), 100, "the module's PTX is compressed, or missing")
        self.assertEqual([kernel.partition("(")[0] for kernel in kernels if drops_a_sign(kernel)], [])


if __name__ == "__main__":
    MODULE = Path(sys.argv.pop())
    unittest.main()
