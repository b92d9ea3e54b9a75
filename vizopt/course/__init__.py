"""The exercises of the course, which check themselves. `vizopt.teach.exercise` hands them out."""
