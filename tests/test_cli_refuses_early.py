"""A file that cannot be written is refused before the work."""

from vizopt.cli import main


def test_the_result_is_no_animation(capsys):
    assert main(["optimize", "never_read.onnx", "-o", "x.GIF"]) == 1
    assert "no steps to animate" in capsys.readouterr().err
