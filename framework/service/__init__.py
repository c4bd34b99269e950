"""The shell round the engine. It stores first and sends second."""
