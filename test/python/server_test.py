import http.client
import json
import os
import re
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import unittest
import warnings
from concurrent.futures import ThreadPoolExecutor, as_completed

import openai
from chat_support import HELLO, REPLY, SCHEMA, byte_level_tokenizer, write_model
from support import zoo_case

KEY = "open-sesame"
TOKENS = byte_level_tokenizer().get_vocab()
ENDLESS = {"logit_bias": {TOKENS["a"]: 100}}
HEADERS = {"Authorization": f"Bearer {KEY}", "Content-Type": "application/json"}


class WithServer(unittest.TestCase):
    @classmethod
    def start(cls, *words, positions, decoder=None):
        folder = write_model(cls.enterClassContext(tempfile.TemporaryDirectory()), positions)
        if decoder:
            shutil.copytree(
                zoo_case(decoder, cls.enterClassContext(tempfile.TemporaryDirectory())), folder, dirs_exist_ok=True
            )
        command = [sys.executable, "-m", "frit", "serve", folder, "--port", "0", "--name", "acme/tiny", *words]
        environment = os.environ | {"FRIT_API_KEY": KEY}
        cls.server = subprocess.Popen(
            command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, env=environment, text=True
        )
        cls.addClassCleanup(cls.server.kill)
        cls.port = int(re.fullmatch(r"Serving .* at http://127.0.0.1:(\d+)/v1\n", cls.server.stdout.readline())[1])
        direct = openai.DefaultHttpxClient(trust_env=False)
        url = f"http://127.0.0.1:{cls.port}/v1"
        cls.client = cls.enterClassContext(openai.OpenAI(base_url=url, api_key=KEY, max_retries=0, http_client=direct))

    @classmethod
    def tearDownClass(cls):
        cls.server.send_signal(signal.SIGINT)
        log, _ = cls.server.communicate()
        assert log == "", log

    def chat(self, messages=HELLO, **fields):
        return self.client.chat.completions.create(model="any", messages=messages, **{"temperature": 0} | fields)

    def send(self, body, headers=HEADERS, path="/v1/chat/completions"):
        connection = http.client.HTTPConnection("127.0.0.1", self.port)
        self.addCleanup(connection.close)
        connection.request("POST", path, json.dumps(body) if isinstance(body, dict) else body, headers)
        return connection


class Api(WithServer):
    @classmethod
    def setUpClass(cls):
        cls.start("--max-request-bytes", "20000", positions=64)

    def test_models(self):
        self.assertEqual([model.id for model in self.client.models.list()], ["acme/tiny"])
        self.assertEqual(self.client.models.retrieve("acme/tiny").object, "model")
        self.assertRaises(openai.NotFoundError, self.client.models.retrieve, "other")

    def test_a_reply(self):
        reply = self.chat([{"role": "developer", "content": [{"type": "text", "text": "Be"}]}, *HELLO], n=2, user="me")
        type(reply).model_validate(reply.to_dict())
        choices = [(each.index, each.message.content, each.finish_reason) for each in reply.choices]
        self.assertEqual(choices, [(0, REPLY, "stop"), (1, REPLY, "stop")])
        usage = reply.usage
        self.assertEqual((usage.prompt_tokens, usage.completion_tokens, usage.total_tokens), (10, 16, 26))
        self.assertEqual(usage.prompt_tokens_details.cached_tokens, 0)

    def test_where_a_reply_ends(self):
        for fields, text, reason in (
            ({"stop": ["ld c"]}, "Hello wor", "stop"),
            ({"max_tokens": 1}, "Hello", "length"),
            ({"max_completion_tokens": 999} | ENDLESS, "a" * 58, "length"),
        ):
            [choice] = self.chat(**fields).choices
            self.assertEqual((choice.message.content, choice.finish_reason), (text, reason))

    def test_a_stream_adds_up_to_the_same_reply(self):
        fields = {"temperature": 1.5, "seed": -3, "n": 3, "logprobs": True, "top_logprobs": 2, "max_tokens": 12}
        whole = self.chat(**fields)
        self.assertEqual(len({each.message.content for each in whole.choices}), 3)
        *chunks, last = self.chat(**fields, stream=True, stream_options={"include_usage": True})
        self.assertEqual((last.choices, last.usage), ([], whole.usage))
        for choice in whole.choices:
            own = [chunk.choices[0] for chunk in chunks if chunk.choices[0].index == choice.index]
            self.assertEqual((own[0].delta.role, own[-1].finish_reason), ("assistant", choice.finish_reason))
            self.assertEqual("".join(each.delta.content or "" for each in own), choice.message.content)
            logprobs = [token for each in own if each.logprobs for token in each.logprobs.content]
            self.assertEqual(logprobs, choice.logprobs.content)
            spelled = bytes(byte for token in logprobs for byte in token.bytes)
            self.assertEqual(spelled.decode(errors="replace"), choice.message.content)
            self.assertEqual({len(token.top_logprobs) for token in logprobs}, {2})

    def test_penalties_and_schemas(self):
        biased = {"logit_bias": {TOKENS["ld"]: 10}, "max_tokens": 3}
        self.assertEqual(self.chat(**biased).choices[0].message.content, "ldldld")
        self.assertEqual(self.chat(**biased, frequency_penalty=2).choices[0].message.content, "ldld caf")
        reply = self.chat(response_format={"type": "json_schema", "json_schema": {"name": "kiln", "schema": SCHEMA}})
        self.assertEqual(list(json.loads(reply.choices[0].message.content)), ["hot", "kiln"])
        self.assertEqual(self.chat(response_format={"type": "json_object"}).choices[0].message.content[0], "{")

    def test_completions(self):
        def complete(prompt, **fields):
            return self.client.completions.create(model="any", prompt=prompt, temperature=0, **fields)

        self.enterContext(warnings.catch_warnings(action="ignore", category=DeprecationWarning))
        self.assertEqual(complete("x", **ENDLESS).choices[0].text, "a" * 16)
        reply = complete([[TOKENS["Hello"]], [TOKENS["ld"]]], max_tokens=1, echo=True, n=2)
        self.assertEqual([each.text for each in reply.choices], ["Hello wor"] * 2 + ["ld caf"] * 2)
        logprobs = complete([TOKENS["Hello"]], max_tokens=2, logprobs=1).choices[0].logprobs
        self.assertEqual((logprobs.tokens, logprobs.text_offset), ([" wor", "ld"], [5, 9]))
        self.assertEqual(logprobs.top_logprobs[0], {" wor": logprobs.token_logprobs[0]})
        chunks = complete("<|assistant|>", stop="ld", stream=True)
        self.assertEqual("".join(chunk.choices[0].text for chunk in chunks), "Hello wor")

    def test_concurrent_requests_get_their_own_replies(self):
        def sample(seed):
            return self.chat(temperature=2, seed=seed, max_tokens=8).choices[0].message.content

        with ThreadPoolExecutor(8) as pool:
            self.assertEqual(list(pool.map(sample, range(8))), list(map(sample, range(8))))

    def test_mistakes(self):
        for fields, member, expected in (
            ({"tools": [{"type": "function", "function": {"name": "f"}}]}, "param", "tools"),
            ({"extra_body": {"mirostat": 1}}, "code", "unsupported_parameter"),
            ({"temperature": 3}, "param", "temperature"),
            ({"max_tokens": True}, "param", "max_tokens"),
            ({"messages": [{"role": "robot", "content": ""}]}, "param", "messages"),
            ({"messages": HELLO * 20, "stream": True}, "code", "context_length_exceeded"),
            ({"logit_bias": {99999: 1}, "stream": True}, "type", "invalid_request_error"),
        ):
            with self.assertRaises(openai.BadRequestError) as caught:
                self.chat(**fields)
            self.assertEqual(caught.exception.body[member], expected)

    def test_what_is_refused_before_it_is_read(self):
        hello = {"messages": HELLO}
        for status, *request in (
            (401, hello, HEADERS | {"Authorization": "Bearer é"}),
            (401, hello, {"Content-Type": "application/json"}),
            (403, hello, HEADERS | {"Host": f"localhost.example:{self.port}"}),
            (415, hello, HEADERS | {"Content-Type": "text/plain"}),
            (413, " " * 20001),
            (413, iter([b" " * 9000] * 3)),
            (404, hello, HEADERS, "/v1/embeddings"),
            (400, "{"),
            (400, "[" * 19000),
            (400, '{"messages": [{"role": "user", "content": "\\ud800"}]}'),
        ):
            response = self.send(*request).getresponse()
            self.assertEqual((response.status, list(json.load(response))), (status, ["error"]))


class Prefixes(WithServer):
    @classmethod
    def setUpClass(cls):
        cls.start(positions=64, decoder="llama_sdpa_dyn18")

    def test_one_caller_cannot_tell_what_another_sent(self):
        self.enterContext(warnings.catch_warnings(action="ignore", category=DeprecationWarning))

        def cached(**fields):
            reply = self.client.completions.create(model="any", prompt=[5, 6] * 20, max_tokens=1, extra_body=fields)
            return reply.usage.prompt_tokens_details.cached_tokens

        callers = [{}, {"user": "a"}, {"user": "b"}, {"safety_identifier": "a"}, {"cache_salt": "a"}]
        self.assertEqual([cached(**caller) for caller in callers * 2], [0] * 5 + [39] * 5)


class Queue(WithServer):
    @classmethod
    def setUpClass(cls):
        cls.start("--max-running", "1", "--max-queued", "1", positions=1 << 24)

    def until_admitted(self, request):
        """The server learns only a moment later that a client has left."""
        while True:
            try:
                return request()
            except openai.RateLimitError:
                continue

    def test_a_client_that_leaves_gives_up_its_place(self):
        def status(connection):
            return connection.getresponse().status

        running = self.chat(stream=True, **ENDLESS)
        with ThreadPoolExecutor(2) as pool:
            # Of two more requests, whichever comes second finds the queue full.
            others = [self.send({"messages": HELLO} | ENDLESS) for _ in range(2)]
            self.assertEqual(next(as_completed([pool.submit(status, each) for each in others])).result(), 429)
            for connection in others:
                connection.sock.shutdown(socket.SHUT_RDWR)
        # The place in the queue is free while the first request still runs.
        self.assertRaises(openai.APITimeoutError, self.until_admitted, lambda: self.chat(timeout=0.1))
        running.close()
        self.assertEqual(self.until_admitted(self.chat).choices[0].message.content, REPLY)
        # This one is running, and not streaming, when its client leaves.
        self.assertRaises(openai.APITimeoutError, self.chat, timeout=0.1, **ENDLESS)
        self.assertEqual(self.chat().choices[0].message.content, REPLY)
