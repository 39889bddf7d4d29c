"""The parts of FlashInfer that benchmark scripts meet."""
