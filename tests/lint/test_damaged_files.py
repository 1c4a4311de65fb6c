from hypothesis import given, settings
from hypothesis import strategies as st

from strictmocks.lint.run import lint
from support.lint_snippets import snippets

FILES = [file for snippet in snippets("bad") for file in snippet.files.items() if file[1]]


@settings(max_examples=400)
@given(st.sampled_from(FILES), st.data())
def test_a_file_with_a_piece_missing_never_stops_the_run(tmp_path_factory, file, data):
    name, text = file
    start = data.draw(st.integers(0, len(text)))
    folder = tmp_path_factory.getbasetemp()
    damaged, sound = folder / f"damaged.{name.rpartition('.')[2]}", folder / "sound.py"
    damaged.write_text(text[:start] + text[start + data.draw(st.integers(1, 30)) :])
    sound.write_text("queue.add('a', {}, {'jobId': 'a:b'})")
    assert lint([damaged, sound]).findings[-1].place.module.path == sound
