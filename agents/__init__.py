"""The three Faust agents: start at `app.py`. Each has a folder, with a stage that knows no broker and its task."""
