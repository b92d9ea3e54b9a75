"""How the answers of `broadcast` and `strided_slice` show themselves."""

from vizopt.markup import render


class Record:
    """For a dataclass: one line of text, or a table in a notebook."""

    def __repr__(self) -> str:
        fields = ", ".join(f"{name}={value}" for name, value in vars(self).items())
        return f"{type(self).__name__}({fields})"

    def _repr_html_(self) -> str:
        return render("reports.record", type(self).__name__, vars(self))
