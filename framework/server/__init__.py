"""The process: the service, with the API, Cook's API and the dashboard on one socket."""
