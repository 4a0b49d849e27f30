"""vLLM, Ray, JAX and TensorFlow, from their wheels, on test doubles of GPUs and with only loopback."""
import json
import tempfile

import pytest

from support import censuses, gpu, harness
from support.environments import env_python
from support.gpu import findings, settles
from support.harness import GIB, MIB, PATIENCE_S, WORKLOADS, needs_root, passes_through, stacks
from support.jobs import ONLY_LOOPBACK

pytestmark = [needs_root, pytest.mark.extended]


def vllm_command(lab):
    return [*ONLY_LOOPBACK, gpu.pytorch_python("vllm"), WORKLOADS / "vllm_server.py", lab.folder]


def vllm_environment(lab):
    return gpu.pytorch_environment(
        lab, "vllm", HOME=str(lab.folder), HF_HUB_OFFLINE="1", VLLM_HOST_IP="127.0.0.1",
        GLOO_SOCKET_IFNAME="lo", VLLM_WORKER_MULTIPROC_METHOD="spawn", VLLM_USE_FLASHINFER_SAMPLER="0",
        VLLM_ALLOW_INSECURE_SERIALIZATION="1")


@pytest.mark.parametrize("is_late", [True, False], ids=["late", "from the start"])
@pytest.mark.alone
def test_vllms_peak_has_its_weights_and_its_kv_cache(lab, is_late):
    target = lab.spawn(*vllm_command(lab), env=vllm_environment(lab))
    if not is_late:
        watcher = lab.tool("-p", target.pid, 0.5, env=gpu.environment(lab))
    target.expect("ready")
    target.send("serve")
    truth = json.loads(target.expect("truth").split(" ", 1)[1])
    if is_late:
        watcher = lab.tool("-p", target.pid, 0.5, env=gpu.environment(lab))

    def measure(report):
        return [{"peak": peak["bytes"], **{role: peak["roles"][role] for role in ("parameters", "kv_cache")}}
                for peak in report["peaks"] if peak["is_traced"]]

    report = settles(watcher, measure, [pytest.approx(truth, rel=0.02)])
    assert not [finding for finding in report["findings"] if finding["device"] is not None]


@pytest.mark.rejudged
@pytest.mark.alone
def test_vllms_prefix_cache_is_growth_while_it_fills(lab):
    target = lab.spawn(*vllm_command(lab), 14, env=vllm_environment(lab))
    target.expect("ready")
    target.send("serve")
    target.expect("truth")
    watcher = lab.tool("-p", target.pid, 1, env=gpu.environment(lab))
    report = watcher.until(lambda report: any(finding["cause"] for finding in findings(report, "growth")))
    growth, = [finding for finding in findings(report, "growth") if finding["cause"]]
    assert growth["cause"] == "bounded" and "prefix cache" in growth["evidence"]
    assert not [leak for report in watcher.reports() for leak in findings(report, "leak")]


@pytest.mark.alone
def test_vllm_has_its_account_awake_and_asleep_and_its_kv_cache_in_the_census(lab):
    target = lab.start(*vllm_command(lab), env=vllm_environment(lab))
    watcher = gpu.watch(lab, target)

    def account_after(command, is_asleep):
        def measure(report):
            return [(each["pid"], each["tensor_bytes"],
                     (each["tensor_bytes"] or 0) + (each["cached_bytes"] or 0),
                     (each["unmapped_bytes"] or 0) > 2 * GIB, each["rest_bytes"])
                    for each in report["gpu_accounts"]]

        own = json.loads(target.step(command).split(" ", 1)[1])
        return settles(watcher, measure, [(*own, is_asleep, gpu.CONTEXT_BYTES)])["gpu_accounts"][0]

    engine = account_after("generate", False)["pid"]
    assert engine != target.pid
    account_after("sleep", True)
    account_after("wake", False)
    account_after("generate", False)
    assert findings(watcher.finish(), "gpu_oom") == []
    census = censuses.take(engine, env=gpu.environment(lab))
    assert census["owners"][0]["device_bytes"] >= 2 * GIB - 16 * MIB
    assert census["owners"][0]["role"] == "kv_cache"
    assert [each["device_bytes"] for each in census["owners"] if each["kind"] == "interpreter"] == [0]
    assert census["unexplained_device_bytes"] < 0.01 * census["device_bytes"]


def test_the_census_of_vllm_asleep_lists_what_stayed(lab):
    target = lab.start(*vllm_command(lab), env=vllm_environment(lab))

    def on_gpu_after(command):
        engine, allocated, reserved = json.loads(target.step(command).split(" ", 1)[1])
        report = json.loads(harness.run_tool("census", "-p", engine, "--no-children", "--json",
                                             env=gpu.environment(lab)).stdout)
        (census,), (account,) = report["census"], report["gpu_accounts"]
        assert (account["tensor_bytes"], account["cached_bytes"]) == (allocated, reserved - allocated)
        assert census["device_bytes"] == reserved - account["unmapped_bytes"]
        assert census["device_bytes"] == account["nvml_bytes"] - gpu.CONTEXT_BYTES
        assert account["rest_bytes"] == gpu.CONTEXT_BYTES
        return census["device_bytes"]

    target.step("generate")
    assert on_gpu_after("sleep") + 128 * MIB < on_gpu_after("wake_weights") < GIB


def test_what_stays_after_vllm_is_unloaded_is_named_and_freed_by_its_statements(lab):
    def run(*statements):
        """Returns the bytes of live tensors and the reserved ones, by PyTorch's own count."""
        return [json.loads(target.step(each).split(" ", 1)[1]) for each in statements][-1]

    def largest_on_gpu():
        owners = censuses.take(target.pid, env=gpu.environment(lab))["owners"]
        return sorted(owners, key=lambda each: -each["device_bytes"])

    clean_up = "del llm; import gc; gc.collect(); torch.cuda.empty_cache()"
    target = lab.start(*ONLY_LOOPBACK, gpu.pytorch_python("vllm"), WORKLOADS / "vllm_unload.py", lab.folder,
                       env=vllm_environment(lab))
    # A variable keeps the engine, and so does vLLM itself until the engine's finalizer has run.
    live_bytes, _ = run("llm = load(); engine = llm.llm_engine", clean_up)
    cache, engine = largest_on_gpu()[:2]
    assert (cache["role"], engine["name"]) == ("kv_cache", "__main__.engine")
    assert cache["device_bytes"] + engine["device_bytes"] == pytest.approx(live_bytes, rel=0.01)
    assert any(path.startswith("weakref.finalize.") for path in cache["paths"])
    assert "del engine" in engine["release"]
    assert run(*cache["release"])[1] < 8 * MIB
    # A variable keeps the model.
    live_bytes, _ = run("llm = load(); model = llm.llm_engine.model_executor.driver_worker.get_model()",
                        clean_up)
    model = largest_on_gpu()[0]
    assert model["paths"] == ["__main__.model"]
    assert model["device_bytes"] == pytest.approx(live_bytes, rel=0.01)
    # The next engine calls gc.freeze(), so the usual clean-up no longer frees that model.
    both_bytes, _ = run("llm = load()", "del model; gc.collect(); torch.cuda.empty_cache()")
    garbage, = (each for each in largest_on_gpu() if each["kind"] == "garbage")
    assert garbage["device_bytes"] == pytest.approx(live_bytes, rel=0.01)
    assert both_bytes - run(*garbage["release"])[0] == pytest.approx(live_bytes, rel=0.01)
    assert run(clean_up)[1] < 8 * MIB


def gpu_leaks(report):
    """The heaps of Ray's own processes grow too, slowly."""
    return [leak for leak in findings(report, "leak") if leak["device"] is not None]


def store_findings(report):
    return [each for each in findings(report, "growth")
            if "Ray's object store" in each["message"] and each["kept_at"]]


def start_ray(lab, folder, keeper):
    return lab.start(*ONLY_LOOPBACK, env_python("ray"), WORKLOADS / "ray_references.py", keeper,
                     env=gpu.pytorch_environment(lab, HOME=folder, RAY_TMPDIR=folder))


def test_the_advice_on_rays_references_stops_the_store_from_growing(lab):
    def after_tasks(least_count, statement):
        """Returns the number of tasks so far, and the bytes in the store."""
        while True:
            count, used_bytes = map(int, target.step(statement).split()[1:])
            if count >= least_count:
                return count, used_bytes

    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        target = start_ray(lab, folder, "driver")
        watcher = lab.watch(target)
        store, = store_findings(watcher.until(store_findings))
        assert (store["holder"], store["kept_at"]["source"][-6:]) == ("__main__.refs", "DRIVER")
        census = harness.run_tool("census", "-p", target.pid, "--no-children", "--json")
        notes = json.loads(census.stdout)["notes"]
        assert any("`__main__.refs` has" in note and "ObjectRefs" in note for note in notes), notes
        fix = store["advice"].split("`")[-2]
        count, before_bytes = after_tasks(0, fix)
        assert before_bytes >= store["bytes"] * 0.8
        # The store goes on growing for some seconds, until Ray has freed the first objects.
        count, before_bytes = after_tasks(count + 150, fix)
        # Without the fix, these would add 78 MiB.
        _, after_bytes = after_tasks(count + 100, fix)
        assert after_bytes - before_bytes < 16 * MIB
        watcher.until(lambda report: not store_findings(report))
        target.kill()


@pytest.mark.parametrize("keeper, holder", [("actor", ".pending"), ("put", "__main__.pairs")])
def test_references_are_found_as_keys_in_an_actor_and_inside_items(lab, keeper, holder):
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        target = start_ray(lab, folder, keeper)
        store, = store_findings(lab.watch(target).until(store_findings))
        target.kill()
    assert store["holder"].endswith(holder) and store["kept_at"]["source"].endswith(keeper.upper())
    assert (store["pid"] == target.pid) == (keeper == "put") and "__main__.log" not in store["evidence"]


def test_rays_object_store_is_growth_with_its_bound_and_the_actors_list_a_leak(lab):
    def has_both(report):
        return store_findings(report) and any(
            (each["holder"] or "").endswith(".history") for each in findings(report, "leak"))

    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        target = lab.start(*ONLY_LOOPBACK, env_python("ray"), harness.CASES / "ray_store.py",
                           env=gpu.pytorch_environment(lab, HOME=folder, RAY_TMPDIR=folder))
        report = lab.watch(target).until(has_both)
        target.kill()
    store, = store_findings(report)
    assert (store["cause"], store["pid"], store["holder"]) == ("bounded", target.pid, "__main__.references")
    assert store["bound_bytes"] == pytest.approx(600 * MIB, rel=0.05)
    assert "Ray's object store" in store["evidence"] and "ObjectRef" in store["advice"]


def test_the_ray_actor_that_leaks_is_named_with_its_gpu_and_its_line(lab):
    source = WORKLOADS / "ray_actors.py"
    # The paths of Ray's sockets must be short.
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        target = lab.spawn(*ONLY_LOOPBACK, env_python("ray"), source, folder,
                           env=gpu.pytorch_environment(lab, HOME=folder))
        healthy, _, leaking, device = map(int, target.expect("actors").split()[1:])
        watcher = lab.tool("-p", target.pid, 0.5, env=gpu.environment(lab))
        report = watcher.until(lambda report: any(leak["frames"] and leak["cause"]
                                                  for leak in gpu_leaks(report)), 2 * PATIENCE_S)
        target.kill()
    leak, = gpu_leaks(report)
    assert (leak["pid"], leak["device"], leak["layer"]) == (leaking, device, "tensor")
    assert leak["cause"] == "container"
    assert passes_through(leak, source, "ALLOCATES")
    assert {account["pid"] for account in report["gpu_accounts"]} == {healthy, leaking}


def test_the_account_of_jax_equals_its_own(lab):
    variables = gpu.environment(lab, LD_LIBRARY_PATH=f"{gpu.DOUBLES}/jax:{gpu.DOUBLES}/torch:{gpu.DOUBLES}",
                                CUDA_VISIBLE_DEVICES="2", JAX_SKIP_CUDA_CONSTRAINTS_CHECK="1")
    target = lab.start(*ONLY_LOOPBACK, env_python("jax-cuda"), WORKLOADS / "jax_arrays.py", env=variables)
    _, pool = json.loads(target.step("16").split(" ", 1)[1])
    census = censuses.take(target.pid, env=gpu.environment(lab))
    free, live = (each for each in census["owners"] if each["device_bytes"])
    assert (live["name"], live["device_bytes"]) == ("__main__.kept", 16 * MIB)
    assert (free["kind"], free["device"], free["device_bytes"]) == ("allocator", 2, pool - 16 * MIB)
    watcher = gpu.watch(lab, target, "--exact", "--layers", "tensor,gpu")
    in_use, pool = json.loads(target.step("48").split(" ", 1)[1])
    report = settles(watcher, lambda report: [(each["device"], each["tensor_bytes"], each["cached_bytes"])
                                              for each in report["gpu_accounts"]],
                     [(2, in_use, pool - in_use)])
    assert in_use == 64 * MIB
    assert sum(stack["bytes"] for stack in stacks(report, "tensor") if stack["device"] == 2) == 48 * MIB


def test_tensorflows_pool_is_in_the_census_while_idle_and_in_the_account(lab):
    variables = gpu.environment(lab, LD_LIBRARY_PATH=f"{gpu.DOUBLES}/tensorflow:{gpu.DOUBLES}",
                                CUDA_VISIBLE_DEVICES="2")
    target = lab.start(*ONLY_LOOPBACK, env_python("tensorflow-cuda"), WORKLOADS / "tensorflow_tensors.py",
                       env=variables)
    in_use = int(target.step("16").split()[1])
    census = censuses.take(target.pid, env=gpu.environment(lab))
    assert [(each["name"], each["device"], each["device_bytes"]) for each in census["owners"]
            if each["device_bytes"]] == [("free in the pool of TensorFlow or JAX", 2, GIB - in_use),
                                         ("__main__.kept", 2, 16 * MIB)]
    assert censuses.owner(census, "tensorflow::GPUBFCAllocator")["host_bytes"] >= GIB / 32
    assert censuses.bytes_within(census, "__main__.kept") < GIB / 32
    watcher = gpu.watch(lab, target, "--exact", "--layers", "tensor,gpu")
    in_use = int(target.step("48").split()[1])
    settles(watcher, lambda report: [(each["device"], each["tensor_bytes"], each["cached_bytes"])
                                     for each in report["gpu_accounts"]], [(2, in_use, GIB - in_use)])
    assert in_use == pytest.approx(64 * MIB, rel=0.01)
