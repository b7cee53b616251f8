"""A real Ray, on loopback alone. Run by ./dev test-integration, which has Ray."""

import json
import os
import signal
import socket
import tempfile
import unittest
import urllib.error
import urllib.request
from importlib.util import find_spec
from pathlib import Path
from unittest import mock

import frit
import numpy as np
from support import DOUBLE, LOOKUP, SORT, model, strict_json


@unittest.skipUnless(find_spec("ray"), "needs Ray")
class OnRay(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        cls.folder = Path(cls.enterClassContext(tempfile.TemporaryDirectory()))
        # Without this file, Ray asks the clouds' metadata services where it runs, even with reporting off.
        (cls.folder / "ray_bootstrap_config.yaml").write_text("provider: {type: local}")
        settings = {
            "HOME": str(cls.folder),
            "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # Binds to loopback, on Linux too.
            "RAY_USAGE_STATS_ENABLED": "0",
            "no_proxy": "127.0.0.1",
        }
        cls.enterClassContext(mock.patch.dict(os.environ, settings))
        import ray

        ray.init("local", num_cpus=4, num_gpus=0, include_dashboard=False, object_store_memory=100 << 20)
        cls.addClassCleanup(ray.shutdown)

    def test_every_row_is_answered_once_although_a_worker_is_killed(self):
        import frit.ray
        import ray

        victim = self.folder / "victim"

        class DiesOnce(frit.ray.Predictor):
            def __call__(self, batch):
                if 500 in batch["id"] and not victim.exists():
                    victim.write_text(str(os.getpid()))
                    os.kill(os.getpid(), signal.SIGKILL)
                threads = self.session.get_session_options().intra_op_num_threads
                return super().__call__(batch) | {"threads": np.full(len(batch["id"]), threads)}

        rows = ray.data.range(1000, override_num_blocks=20)
        rows = rows.map_batches(lambda batch: batch | {"x": np.float32([batch["id"], -batch["id"]]).T})
        actors = {"compute": ray.data.ActorPoolStrategy(size=1), "num_cpus": 2}
        answers = rows.map_batches(DiesOnce, fn_constructor_args=[model(DOUBLE)], batch_size=25, **actors).take_all()
        self.assertTrue(victim.exists())
        found = sorted((row["id"], row["y"].tolist(), row["threads"]) for row in answers)
        self.assertEqual(found, [(i, [2 * i, -2 * i], 2) for i in range(1000)])

    def test_a_session_travels_to_a_task(self):
        import ray

        run = ray.remote(lambda session: session.run(None, {"x": [[1, 2]]})[0].tolist())
        self.assertEqual(ray.get(run.remote(frit.InferenceSession(model(DOUBLE)))), [[2, 4]])

    def serve(self, graph, **options):
        import frit.ray
        from ray import serve

        with socket.create_server(("127.0.0.1", 0)) as probe:
            self.port = probe.getsockname()[1]
        serve.start(http_options={"host": "127.0.0.1", "port": self.port})
        self.addCleanup(serve.shutdown)
        return serve.run(frit.ray.deployment(model(graph), batch_wait_timeout_s=2, **options))

    def post(self, feeds):
        return strict_json(urllib.request.urlopen(f"http://127.0.0.1:{self.port}", json.dumps(feeds).encode()).read())

    def test_by_default_each_request_runs_alone(self):
        handle = self.serve(SORT)
        answers = [each.result() for each in [handle.run.remote({"x": [i, i + 100]}) for i in range(16)]]
        self.assertEqual([each["y"].tolist() for each in answers], [[i + 100, i] for i in range(16)])
        self.assertEqual(self.post({"x": ["-Infinity", 1, "Infinity"]}), {"y": ["Infinity", 1, "-Infinity"]})
        self.assertEqual(self.post({"x": ["NaN"]}), {"y": ["NaN"]})

    def test_requests_are_joined_when_asked_and_a_bad_one_fails_alone(self):
        handle = self.serve(LOOKUP, max_batch_size=4)
        answers = [each.result() for each in [handle.run.remote({"x": [i]}) for i in range(4)]]
        self.assertEqual([(each["y"][0], each["rows"][0]) for each in answers], [(10 * i, 4) for i in range(4)])
        good, bad = handle.run.remote({"x": [1]}), handle.run.remote({"x": [9]})
        self.assertEqual(good.result()["y"], [10])
        self.assertRaisesRegex(Exception, "index 9 is out of range", bad.result)
        self.assertEqual(self.post({"x": [3, 2]})["y"], [30, 20])
        self.assertRaisesRegex(urllib.error.HTTPError, "400", self.post, {"z": [1]})
