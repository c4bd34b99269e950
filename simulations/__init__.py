"""Pretends: a virtual clock, a model of a Mesos master, traces, reports and benchmarks."""
