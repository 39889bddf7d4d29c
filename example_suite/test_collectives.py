import pytest

torch = pytest.importorskip("torch")
distributed = torch.distributed


@pytest.fixture
def world_size(gpu_device):
    distributed.init_process_group("nccl" if gpu_device.info.is_gpu else "gloo")
    yield distributed.get_world_size()
    distributed.destroy_process_group()


@pytest.mark.full
@pytest.mark.gpuperf(ranks=2, devices=["torch"], clock="host")
def test_all_reduce(gpu_device, gpu_corpus, gpu_timer, world_size):
    gpu_timer(
        distributed.all_reduce,
        inputs=lambda: (gpu_device.put(gpu_corpus.random(2**18)),),  # the same on every rank
        expect=lambda gradients: world_size * gradients,
    )
