"""PyTorch's tensors, through DLPack. Run by ./dev test-integration, which has PyTorch."""

import itertools
import unittest

import frit
import ml_dtypes
import numpy as np
from support import DOUBLE, model, session

try:
    import torch
except ImportError:
    torch = None


@unittest.skipUnless(torch, "needs PyTorch")
class Tensors(unittest.TestCase):
    def test_any_layout_and_history(self):
        x = torch.arange(8.0).reshape(4, 2)
        for given in (x, x.T.contiguous().T, x[::2], x.clone().requires_grad_(), x[:1].expand(3, 2)):
            np.testing.assert_array_equal(session(DOUBLE).run(None, {"x": given})[0], 2 * given.detach().numpy())

    def test_bfloat16_goes_in_and_out_without_a_copy(self):
        x = torch.tensor([[1.5, -2]], dtype=torch.bfloat16)
        self.assertEqual(frit.OrtValue.from_dlpack(x).data_ptr(), x.data_ptr())
        [y] = session(DOUBLE.replace("float", "bfloat16")).run_with_ort_values(None, {"x": x})
        self.assertEqual((y.numpy().dtype, torch.from_dlpack(y).data_ptr()), (ml_dtypes.bfloat16, y.data_ptr()))
        self.assertTrue(torch.equal(torch.from_dlpack(y), 2 * x))

    def test_writes_reach_a_tensor_through_either_kind_of_capsule(self):
        for export in (lambda tensor: tensor, torch.utils.dlpack.to_dlpack):
            x = torch.zeros(2)
            frit.OrtValue.from_dlpack(export(x)).update_inplace(np.float32([1, 2]))
            self.assertEqual(x.tolist(), [1, 2])

    def test_a_copy_is_made_when_asked(self):
        value = frit.OrtValue.ortvalue_from_numpy(np.ones(2, ml_dtypes.bfloat16))
        torch.from_dlpack(value, device="cpu", copy=True).zero_()
        self.assertEqual(value.numpy().tolist(), [1, 1])

    @unittest.skipUnless(torch and torch.cuda.is_available(), "needs a GPU")
    def test_cuda_tensors_stay_there_in_the_order_of_their_stream(self):
        types = {"float": torch.float32, "bfloat16": torch.bfloat16}
        for (name, dtype), stream in itertools.product(types.items(), [None, torch.cuda.Stream()]):
            double = frit.InferenceSession(model(DOUBLE.replace("float", name)), providers=["cuda"])
            binding = double.io_binding()
            with torch.cuda.stream(stream):
                x = torch.zeros((2, 1024), dtype=dtype, device="cuda")
                torch.cuda._sleep(100_000_000)
                binding.bind_cpu_input("x", x.add_(3).T)
                binding.bind_output("y", "cuda")
                double.run_with_iobinding(binding)
                y = torch.from_dlpack(binding.get_outputs()[0])
                self.assertTrue(y.is_cuda and torch.equal(y, 2 * x.T))
