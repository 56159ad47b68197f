"""The outputs of a study: terminal text, figures, the HTML page and the output directory."""
