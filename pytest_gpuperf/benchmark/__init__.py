"""The imitation of pytest-benchmark's fixture, so that suites written for it run unedited."""
