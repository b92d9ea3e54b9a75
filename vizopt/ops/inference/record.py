"""How the answers of `broadcast` and `strided_slice` show themselves."""

from html import escape


class Record:
    """For a dataclass: one line of text, or a table in a notebook."""

    def __repr__(self) -> str:
        fields = ", ".join(f"{name}={value}" for name, value in vars(self).items())
        return f"{type(self).__name__}({fields})"

    def _repr_html_(self) -> str:
        rows = "".join(
            f'<tr><th>{name}</th><td style="text-align:left"><code>{escape(str(value))}</code></td></tr>'
            for name, value in vars(self).items()
        )
        return f"<table><caption>{type(self).__name__}</caption>{rows}</table>"
