"""Holds transcription against transformers on Whisper-tiny, and times it against faster-whisper."""

import json
import shutil
import statistics
import tempfile
import time
import wave
from collections.abc import Callable, Iterator
from functools import cache, partial
from pathlib import Path
from typing import Any

import frit
import numpy as np
import samples
from common import Array
from models import MODELS, Model
from runtimes import load_onnxruntime

WHISPER = "openai/whisper-tiny"
RATE = 16000
VOICE_RATE = 22050
# "The quick brown fox jumps over the lazy dog. The ferry left the harbor an hour before the sun came up. ..."
STORY = [
    "ðə kwˈɪk bɹˈaʊn fˈɑːks dʒˈʌmps ˌoʊvɚ ðə lˈeɪzi dˈɑːɡ.",
    "ðə fˈɛɹi lˈɛft ðə hˈɑːɹbɚɹ ɐn ˈaʊɚ bᵻfˌɔːɹ ðə sˈʌn kˈeɪm ˈʌp.",
    "mˈoʊst əv ðə pˈæsɪndʒɚz wɜːɹ ɐslˈiːp, bˌʌt ðə kˈʊk wʌz ɔːlɹˌɛdi mˌeɪkɪŋ kˈɔfi.",
    "baɪ nˈuːn ðə wˈɪnd hæd tˈɜːnd, ænd ðə sˈiː wʌz kˈʌvɚd ɪn wˈaɪt fˈoʊm.",
    "ɐ bˈɔɪ ɔnðɪʲ ˌʌpɚ dˈɛk kˈaʊntᵻd ðə bˈɜːdz ðæt fˈɑːloʊd ðə ʃˈɪp.",
    "hɪz mˈʌðɚ wʌz ɹˈaɪɾɪŋ ɐ lˈɛɾɚ tə hɜː sˈɪstɚɹ ɪnðə sˈɪɾi.",
    "nˈoʊbɑːdi hæd tˈoʊld ðˌɛm ðætðɪʲ ˈaɪlənd hæd ˈoʊnli wˈʌn ɹˈoʊd.",
    "wˌɛn ðeɪ ɚɹˈaɪvd, ɐn ˈoʊld mˈæn wʌz wˈeɪɾɪŋ wɪð ɐ hˈɔːɹs ænd ɐ kˈɑːɹt.",
    "hiː sˈɛd ðætðə wˈɪntɚ hɐdbɪn lˈɔŋ, ænd ðætðə ɹˈuːf nˈiːdᵻd wˈɜːk.",
    "ðə hˈaʊs stˈʊd ˌɔn ɐ hˈɪl, bᵻtwˌiːn ɐ tʃˈɜːtʃ ænd ɐ fˈiːld ʌv pətˈeɪɾoʊz.",
    "ɪnðɪʲ ˈiːvnɪŋ ðeɪ lˈɪt ɐ fˈaɪɚ ænd lˈɪsənd tə ðə ɹˈeɪn.",
    "ðə nˈɛkst mˈɔːɹnɪŋ, ðə hˈoʊl vˈɪlɪdʒ kˈeɪm tə sˈeɪ həlˈoʊ.",
    "sˌʌm bɹˈɔːt bɹˈɛd, ænd ˈʌðɚz bɹˈɔːt nˈʌθɪŋ bˌʌt kwˈɛstʃənz.",
    "skˈuːl wʊd bɪɡˈɪn ɪn θɹˈiː wˈiːks, sˌoʊ ðɛɹwˌʌz tˈaɪm tʊ ɛksplˈɔːɹ.",
    "ðeɪ fˈaʊnd ɐ kˈeɪv, ɐ bɹˈoʊkən bˈoʊt, ænd ðə bˈoʊnz əvə wˈeɪl.",
    "jˈɪɹz lˈeɪɾɚ, hiː stˈɪl ɹᵻmˈɛmbɚd ðə smˈɛl ʌv ðæt fˈɜːst dˈeɪ.",
    "hiː nˈɛvɚ lˈɜːnd tə lˈaɪk fˈɪʃ, bˌʌt hiː nˈɛvɚ mˈuːvd ɐwˈeɪ.",
]
# "Guten Morgen, meine Damen und Herren, ich habe heute leider keine Zeit."
GERMAN = "ɡˈuːtən mˈɔɾɡən, mˌaɪnə dˈɑːmən ʊnt hˈɛrən, ɪç hɑːbə hˈɔøtə lˈaɪdɜ kˈaɪnə tsˈaɪt."
RECORDINGS = {"short": STORY[:3], "long": STORY, "german": [GERMAN]}

CASES: list[tuple[str, dict[str, Any]]] = [
    ("short", {}),
    ("short", {"return_timestamps": False}),
    ("short", {"num_beams": 5}),
    ("german", {}),
    ("german", {"language": "german", "task": "translate"}),
    ("long", {}),
    ("long", {"language": "en", "num_beams": 3}),
    ("long", {"initial_prompt": "A story of a ferry, a harbour and an island."}),
    ("long", {"initial_prompt": "Chapter one.", "condition_on_prev_tokens": True}),
]
SPEED_UP = 1.5

# Whether the two agree, and what was compared.
Outcome = tuple[bool, str]


def made(name: str, make: Callable[[Path], None]) -> Path:
    return Model(name, make, samples.speech, None, member=(name, "")).path()


def speak(folder: Path) -> None:
    """Each recording in a synthetic voice, as a WAV file at the voice's own rate."""
    from huggingface_hub import hf_hub_download

    path = hf_hub_download("rhasspy/piper-voices", "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx.json")
    symbols = json.loads(Path(path).read_text(encoding="utf-8"))["phoneme_id_map"]
    run = load_onnxruntime(MODELS["piper"].path(), 0)

    @cache
    def say(phonemes: str) -> bytes:
        ids = [i for symbol in "_".join(f"^{phonemes}$") for i in symbols[symbol]]
        scales = np.array([0, 1.1, 0], np.float32)  # No noise, and a calm pace.
        sound = run({"input": np.array([ids]), "input_lengths": np.array([len(ids)]), "scales": scales})[0].ravel()
        return bytes(np.pad(sound.clip(-1, 1) * 32767, (0, VOICE_RATE // 2)).astype("<i2").tobytes())

    folder.mkdir()
    for name, sentences in RECORDINGS.items():
        with wave.open(str(folder / f"{name}.wav"), "wb") as file:
            file.setparams((1, 2, VOICE_RATE, 0, "NONE", ""))
            file.writeframes(b"".join(map(say, sentences)))


def recording(name: str) -> Path:
    return made("speech", speak) / f"{name}.wav"


def resampled(path: Path) -> Array:
    """By SciPy, so that neither side is given samples that it made itself."""
    from scipy.io import wavfile
    from scipy.signal import resample_poly

    rate, sound = wavfile.read(path)
    return np.asarray(resample_poly(sound / 32768, RATE, rate), np.float32)


def encode(source: Path, target: Path) -> Path:
    """The same sound in stereo at 48 kHz, in the format that the suffix names."""
    import av

    codec = {".flac": "flac", ".mp3": "libmp3lame", ".ogg": "libopus", ".m4a": "aac"}[target.suffix]
    with av.open(str(source)) as reader, av.open(str(target), "w") as writer:
        stream: Any = writer.add_stream(codec, rate=48000)
        for frame in [*reader.decode(audio=0), None]:
            writer.mux(stream.encode(frame))
    return target


def whisper_folder() -> Path:
    return MODELS["whisper-tiny-optimum-decoder"].path().parent


def transcribe_with_transformers(peer: Any, processor: Any, sound: Array, **settings: Any) -> frit.Transcription:
    whole = {"truncation": False, "padding": "longest"} if len(sound) > 30 * RATE else {}
    features = processor(sound, sampling_rate=RATE, return_tensors="pt", **whole).input_features
    if prompt := settings.pop("initial_prompt", None):
        settings["prompt_ids"] = processor.get_prompt_ids(prompt, return_tensors="pt")
    result = peer.generate(features, **{"return_timestamps": True} | settings, return_segments=True)
    decode = partial(processor.decode, skip_special_tokens=True)
    segments = [
        frit.Segment(round(float(each["start"]), 2), round(float(each["end"]), 2), decode(each["tokens"]))
        for each in result["segments"][0]
    ]
    # The first window's result opens with its prompt.
    opening = result["segments"][0][0]["result"].tolist()
    [language] = [name[2:-2] for name, token in peer.generation_config.lang_to_id.items() if token in opening]
    return frit.Transcription(decode(result["sequences"][0]), language, segments)


def check_features(transformers: Any) -> Iterator[Outcome]:
    from frit._log_mel import LogMel

    sound = resampled(recording("long"))
    for mels in (80, 128):
        ours, theirs, errors = LogMel(mels, 3000, RATE, 160, 400), transformers.WhisperFeatureExtractor(mels), []
        for length in (1, 300, 50_001, 30 * RATE - 100, 30 * RATE, 30 * RATE + 1, len(sound)):
            part, whole = sound[-length - RATE :][:length], {"truncation": False, "padding": "longest"}
            expected = theirs(part, sampling_rate=RATE, **whole if length > 30 * RATE else {}).input_features[0]
            errors.append(np.abs(ours(np.array_split(part, 7)).features.T - expected).max())
        yield max(errors) < 1e-4, f"{mels} mels of {len(errors)} lengths are within {max(errors):.1e} of transformers'"


def check_speech() -> Iterator[Outcome]:
    import transformers

    yield from check_features(transformers)
    processor = transformers.AutoProcessor.from_pretrained(WHISPER)
    peer = transformers.AutoModelForSpeechSeq2Seq.from_pretrained(WHISPER)
    transcriber = frit.Transcriber(whisper_folder())

    def compare(what: str, ours: frit.Transcription, theirs: frit.Transcription) -> Outcome:
        if ours != theirs:
            return False, f"{what}, Frit hears {ours} and transformers {theirs}"
        return True, f"{what}, both hear {len(ours.segments)} segments of {ours.language}: {ours.text[:50]!r}"

    for name, settings in CASES:
        sound = resampled(recording(name))
        ours = transcriber.transcribe(sound, **settings)
        theirs = transcribe_with_transformers(peer, processor, sound, **settings)
        if settings.get("return_timestamps") is False:  # transformers counts its padding too.
            theirs.segments[0] = theirs.segments[0]._replace(end=len(sound) // 160 / 100)
        yield compare(f"in {len(sound) / RATE:.0f} s with {settings}", ours, theirs)

    # Times follow the least change in the samples, so transformers gets those that Frit decodes. The words do not.
    from frit._audio import read

    words = transcriber.transcribe(resampled(recording("short"))).text
    with tempfile.TemporaryDirectory() as folder:
        files = [encode(recording("short"), Path(folder, f"short.{kind}")) for kind in ("flac", "mp3", "ogg", "m4a")]
        for path in [recording("long"), recording("short"), *files]:
            ours = transcriber.transcribe(path)
            theirs = transcribe_with_transformers(peer, processor, np.concatenate(list(read(path, None, RATE))))
            yield compare(f"in {path.name}", ours, theirs)
            if path.name in ("short.wav", "short.flac"):  # A lossy codec may change a word.
                yield ours.text == words, f"{path.name} gives {ours.text!r}, and the array {words!r}"


def convert_for_ctranslate2(folder: Path) -> None:
    from ctranslate2.converters import TransformersConverter

    TransformersConverter(WHISPER, copy_files=["tokenizer.json", "preprocessor_config.json"]).convert(str(folder))


def quantize_to_int8(folder: Path) -> None:
    """The products' weights, with a scale for each output and activations scaled in each run, as CTranslate2's are."""
    from onnxruntime.quantization import quantize_dynamic

    shutil.copytree(whisper_folder(), folder, ignore=shutil.ignore_patterns("*.onnx"))
    for name in ("encoder_model.onnx", "decoder_model.onnx", "decoder_with_past_model.onnx"):
        quantize_dynamic(whisper_folder() / name, folder / name, ["MatMul"], per_channel=True)


def benchmark_speech(threads: int, rounds: int, precision: str = "float32", beams: tuple[int, ...] = (1, 5)) -> bool:
    """From samples to text. Both are told the language, and neither skips silence, retries, or sees earlier text."""
    from faster_whisper import WhisperModel

    folder = whisper_folder() if precision == "float32" else made("whisper-tiny-int8", quantize_to_int8)
    transcriber = frit.Transcriber(folder, frit.SessionOptions(intra_op_num_threads=threads))
    converted = made("whisper-tiny-ctranslate2", convert_for_ctranslate2)
    peer = WhisperModel(str(converted), "cpu", compute_type=precision, cpu_threads=threads)
    unused = dict.fromkeys(("compression_ratio_threshold", "log_prob_threshold", "no_speech_threshold"))

    def with_frit(sound: Array, width: int) -> str:
        # CTranslate2's search ends once it has a result for each beam.
        return transcriber.transcribe(sound, language="en", num_beams=width, early_stopping=True).text

    def with_peer(sound: Array, width: int) -> str:
        segments, _ = peer.transcribe(
            sound, "en", beam_size=width, temperature=0, condition_on_previous_text=False, vad_filter=False, **unused
        )
        return "".join(segment.text for segment in segments)

    sound, is_met = resampled(recording("long")), True
    for width in beams:
        seconds: dict[Callable[[Array, int], str], list[float]] = {with_frit: [], with_peer: []}
        words = {}
        for run in seconds:
            run(sound[: 2 * RATE], width)
        for _ in range(rounds):
            for run, times in seconds.items():
                time.sleep(0.1)  # Until the other runtime's threads stop spinning.
                start = time.perf_counter()
                words[run] = len(run(sound, width).split())
                times.append(time.perf_counter() - start)
        ours, theirs = map(statistics.median, seconds.values())
        print(
            f"{len(sound) / RATE:.0f} s of speech, {precision}, {width} beams: Frit {ours:.2f} s for "
            f"{words[with_frit]} words, faster-whisper {theirs:.2f} s for {words[with_peer]}, "
            f"ratio {theirs / ours:.2f}, target {SPEED_UP}",
            flush=True,
        )
        is_met &= theirs / ours >= SPEED_UP
    return is_met
