import json
import re
from collections import Counter

import numpy as np
import pysubs2
import pytest
from praatio import textgrid as praat
from stories import timed_story

from stimdrive import StimdriveError
from stimdrive.stimuli.phones import read_phones
from stimdrive.stimuli.spoken import ends_sentence, said, split_words
from stimdrive.stimuli.subtitles import read_subtitles
from stimdrive.stimuli.textgrid import read_textgrid
from stimdrive.stimuli.transcript import read_transcript, write_transcript

WORDS, ONSETS, OFFSETS = ["None", "saw", "café"], [0.5, 1.0, 2.0], [1.0, 1.5, 2.25]
TIMED = list(zip(WORDS, ONSETS, OFFSETS, strict=True))
ENTRIES = [{"word": f" {word}", "start": start, "end": end} for word, start, end in TIMED]
LABELS = [("sp", 0, 0.5), *TIMED[:2], ("{BR}", 1.5, 2), TIMED[2], ("", 2.25, 3)]


def rows(template, labels=TIMED):
    return "".join(template.format(*label) for label in labels)


SHORT = 'File type = "ooTextFile"\nObject class = "TextGrid"\n\n0\n3\n<exists>\n1\n"IntervalTier"\n"word"\n0\n3\n6\n'
SHORT += rows('{1}\n{2}\n"{0}"\n', LABELS)
FILES = {
    "short.TextGrid": SHORT,
    "wide.TextGrid": SHORT.encode("utf-16"),
    "chronological.TextGrid": '"Praat chronological TextGrid text file"\n0 3 ! Time domain.\n2 ! Tiers.\n'
    + '"IntervalTier" "phone" 0 3\n"IntervalTier" "word" 0 3\n1 0 3\n"AH0"\n'
    + rows('! word:\n2 {1} {2}\n"{0}"\n', LABELS),
    "gentle.csv": rows("{0},<unk>,{1},{2}\n"),
    "gentle_excel.csv": rows('"{0}";"{0}";{1};{2}\n').replace(".", ","),
    "gentle.json": json.dumps({"transcript": "None saw café", "words": ENTRIES}),
    "whisper.json": json.dumps({"text": "", "segments": [{"words": ENTRIES[:2]}, {"words": ENTRIES[2:]}]}),
    "chunks.json": json.dumps({"chunks": [{"text": w, "timestamp": [a, b]} for w, a, b in TIMED]}),
    "table.csv": "word,onset,offset\n" + rows("{0},{1},{2}\n", LABELS),
    "titled.csv": "My story,,,\nword,onset,offset,note\n" + rows("{0},{1},{2},\n"),
    "excel.csv": "Word;Start;End\n" + rows("{0};{1};{2}\n").replace(".", ","),
    "events.tsv": "onset\tduration\tword\n" + "".join(f"{a}\t{b - a}\t{w}\n" for w, a, b in TIMED),
    "ms.csv": "word,onset_ms,offset_ms\n" + "".join(f"{w},{a * 1000:g},{b * 1000:g}\n" for w, a, b in TIMED),
}


@pytest.fixture
def read(tmp_path):
    def call(name, content, text=None, **settings):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        if text is not None:
            settings["text"] = tmp_path / "text.txt"
            settings["text"].write_text(text, encoding="utf-8")
        return read_transcript(tmp_path / name, **settings)

    return call


def table(words):
    return "word,onset,offset\n" + "".join(f"{word},{i},{i + 1}\n" for i, word in enumerate(words.split()))


@pytest.mark.parametrize("windows", [False, True])
@pytest.mark.parametrize("name", FILES)
def test_every_format_gives_the_same_words_and_times(read, name, windows):
    content = FILES[name]
    if windows and isinstance(content, str):
        content = "\ufeff" + content.replace("\n", "\r\n")
    timed = read(name, content)
    assert (timed.words, timed.onsets.tolist(), timed.offsets.tolist()) == (WORDS, ONSETS, OFFSETS)
    assert timed.measured.all()
    assert timed.rough == (name in ("whisper.json", "chunks.json"))


@pytest.mark.parametrize(
    ("name", "content"),
    [
        (
            "a.srt",
            "1\n00:00:01,000 --> 00:00:03,000\n<i>- ANNA: Wait\nthere.</i>\n\n"
            "2\n00:00:03,000 --> 00:00:04,000\n[door slams] ♪\n\n3\n00:00:05,000 --> 00:00:06,500\n1984\n",
        ),
        (
            "a.vtt",
            "WEBVTT\n\nNOTE not spoken\n\nfirst\n00:01.000 --> 00:03.000 align:start\n<v Anna>Wait there.\n\n"
            "NOTE nor this\n\n00:03.000 --> 00:04.000\n(laughs)\n\nlast\n00:05.000 --> 00:06.500\n1984",
        ),
    ],
)
def test_subtitles_give_spoken_words_with_estimated_times(read, name, content):
    timed = read(name, content)
    assert timed.words == ["Wait", "there.", "1984"]
    assert (timed.onsets[[0, 2]].tolist(), timed.offsets[1:].tolist()) == ([1, 5], [3, 6.5])
    assert 1 < timed.onsets[1] < 3
    assert not timed.measured.any()


def test_the_text_restores_case_and_punctuation_but_not_the_times(read):
    spoken = table("IN NINETEEN EIGHTY FOUR UM MISTER COLOR SAID I 'M FORTY TWO")
    timed = read("a.csv", spoken, "A title\n\nIn 1984, Mr. Colour [laughs] said: “I’m forty-two!”")
    assert timed.words == ["In", "1984,", "um", "Mr.", "Colour", "said:", "“I’m", "forty-two!”"]
    assert timed.onsets.tolist() == [0, 1, 4, 5, 6, 7, 8, 10]
    assert timed.offsets.tolist() == [1, 4, 5, 6, 7, 8, 10, 12]
    assert timed.left_out == {"words of the text without a time": 2}


def test_the_text_of_another_story_is_refused(read):
    with pytest.raises(StimdriveError, match="only 1 of the 5 timed words"):
        read("a.csv", table("the dog ran far away"), "The ship sailed at dawn.")


def test_a_word_that_gentle_missed_gets_some_time_and_is_marked(read):
    timed = read("a.csv", "one,one,1,2\ntwo,,,\nthree,three,2,3\n")
    assert timed.measured.tolist() == [True, False, True]
    assert timed.onsets == pytest.approx([1, 1.9, 2])
    assert timed.offsets == pytest.approx([1.9, 2, 3])
    assert read("a.csv", "one,,,\ntwo,two,2,3\n").measured.tolist() == [False, True]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.TextGrid", SHORT[:-12], "is cut off"),
        ("a.TextGrid", "hello", "not a Praat TextGrid"),
        ("a.TextGrid", "ooBinaryFile\x08TextGrid", "Save as text file"),
        ("a.TextGrid", SHORT.replace('"word"', '"phones"'), "Name one with --tier"),
        ("a.json", '{"words": [', "line 1: this is not JSON"),
        ("a.json", '{"words": [1]}', "not a transcript from Gentle or Whisper"),
        ("a.json", "3", "not a transcript from Gentle or Whisper"),
        ("a.srt", "1\n00:00:01,000 --> soon\nHi\n", "line 2"),
        ("a.srt", "", "has no timed words"),
        ("a.csv", "word,onset,offset\na,2,3\nb,1,2\n", 'row 3: "b" starts at 1 s, before'),
        ("a.csv", "word,onset,offset\na,2,1\n", "ends at 1 s, before it starts"),
        ("a.csv", "word,onset,offset\na,-2,1\n", "outside the audio"),
        ("a.csv", "word,onset,offset\na,100,400\nb,400,900\n", "onset_ms"),
        ("a.csv", "word,when\na,1\n", "needs the columns"),
        ("a.txt", "Once upon a time", "stimdrive align"),
    ],
)
def test_a_bad_file_gives_its_cause(read, name, content, message):
    with pytest.raises(StimdriveError, match=re.escape(message)):
        read(name, content)


@pytest.mark.parametrize("suffix", [".TextGrid", ".csv", ".xlsx", ".parquet"])
def test_a_written_transcript_reads_back_unchanged(tmp_path, suffix):
    story = timed_story(40)
    story.words[:6] = ["None", '"NA,"', "=1+1", "007", "你好", "café!"]
    story.measured[[0, 7, 8]] = False
    write_transcript(tmp_path / f"a{suffix}", story)
    again = read_transcript(tmp_path / f"a{suffix}")
    assert (again.words, again.measured.tolist()) == (story.words, story.measured.tolist())
    assert np.array_equal([again.onsets, again.offsets], [story.onsets, story.offsets])
    if suffix == ".TextGrid":
        entries = praat.openTextgrid(str(tmp_path / "a.TextGrid"), False).getTier("words").entries
        assert [(e.label, e.start) for e in entries] == list(zip(story.words, story.onsets, strict=True))


@pytest.mark.parametrize(
    ("word", "spoken"),
    [
        ("1455,", "fourteen fifty five"),
        ("1905", "nineteen oh five"),
        ("$2,300", "two thousand three hundred dollars"),
        ("21st", "twenty first"),
        ("3.5%", "three point five percent"),
        ("“Don’t!”", "don't"),
    ],
)
def test_words_are_spelt_as_they_are_said(word, spoken):
    assert said(word) == spoken


def test_asides_stay_and_marks_of_non_speech_go():
    left_out = Counter()
    words = split_words("He (my dad) left—fast [audience laughs] , « oui » (APPLAUSE) {LG}", left_out)
    assert words == ["He", "(my", "dad)", "left—", "fast,", "«oui»"]
    assert left_out == {"non-speech marks": 3}
    closing, inner = ["go.", "I.", "no!”", "है।", "هنا؟", "好。」"], ["Mr.", "U.S.", "J.", "so,", "etc.,"]
    assert list(filter(ends_sentence, closing + inner)) == closing


@pytest.mark.parametrize("name", ["wheretheressmoke", "life", "legacy"])
def test_each_dialect_of_real_textgrids_has_every_word_and_no_mark(data, name):
    path = data / "transcripts" / f"{name}.TextGrid"
    timed, labels = read_transcript(path), dict(read_textgrid(path).tiers)["word"]
    assert [label.onset for label in labels[1:]] == pytest.approx([label.offset for label in labels[:-1]])
    assert labels[-1].offset == pytest.approx(timed.duration)
    assert len(timed) > 1800
    assert all(re.fullmatch(r"[a-zI'-]+", word) and word != "sp" for word in timed.words)
    if name == "life":  # praatio refuses the other two: one is chronological, and one has tiny overlaps.
        theirs = praat.openTextgrid(str(path), False).getTier("word").entries
        assert [(e.label, e.start, e.end) for e in theirs] == [label[:3] for label in labels if label.text]


def test_real_gentle_files_keep_their_unaligned_word(data):
    for name, count in [("gentle_align.csv", 304), ("gentle_align.json", 102)]:
        timed = read_transcript(data / "transcripts" / name)
        assert (len(timed), timed.measured.sum()) == (count, count - 1)
        assert (timed.offsets > timed.onsets).all()


def test_real_subtitles_match_pysubs2(data):
    path = data / "transcripts" / "sintel_film_en.srt"
    ours = [(cue.text.split(), round(cue.onset * 1000)) for cue in read_subtitles(path, "utf-8")]
    assert ours == [(cue.plaintext.split(), cue.start) for cue in pysubs2.load(str(path))]


def test_invisible_characters_neither_split_a_word_nor_stay_in_it(read):
    persian = "می\u200cروم"  # Its joiner is part of the spelling.
    spoken = table(f"co\u00adoperate \u200bnow {persian}")
    assert read("a.csv", spoken).words == ["cooperate", "now", persian]
    assert read("a.csv", spoken, f"Co\u00adoperate now\u200e! {persian}").words == [
        "Cooperate",
        "now!",
        persian,
    ]


def test_phones_are_read_in_the_transcripts_encoding_and_as_numbers(tmp_path):
    word = {"word": "café", "start": "0.5", "phones": [{"phone": "k_B", "duration": "0.25"}]}
    (path := tmp_path / "a.json").write_text(json.dumps([word], ensure_ascii=False), encoding="cp1252")
    assert [phone[:3] for phone in read_phones(path, "cp1252")] == [("K", 0.5, 0.75)]
    path.write_text(json.dumps([word | {"start": float("nan")}]))
    with pytest.raises(StimdriveError, match='needs a "start"'):
        read_phones(path)


@pytest.mark.parametrize(
    ("before", "after", "line"), [("Story one,,,\n", "", 1), ("", "Total,,1.5,2.3\n", 3)]
)
def test_a_title_or_totals_in_gentles_csv_are_not_taken_for_words(tmp_path, before, after, line):
    (tmp_path / "a.csv").write_text(f"{before}The,the,0.5,0.9\ntotal,total,1.0,1.4\n{after}")
    with pytest.raises(StimdriveError, match=f"line {line}: .* is not a row of Gentle's CSV"):
        read_transcript(tmp_path / "a.csv")
