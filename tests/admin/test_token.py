import re

from tests.admin.calls import api
from tests.harness import free_port, run_dragoman, wait_until

AGENT = f"lab=a2a+http://127.0.0.1:{free_port()}"


def test_a_made_token_outlives_a_restart_and_stays_out_of_collected_output(serve):
    gateway = serve(AGENT)
    link = run_dragoman("console", "--store", gateway.store, "--listen", f"0.0.0.0:{gateway.port}").stdout
    token = re.fullmatch(rf"{gateway.url}/console/#token=(\w+)\n", link)[1]
    gateway.restart()
    with api(gateway, token) as admin:
        assert admin.get("/agents").status_code == 200
    gateway.stop()
    assert f"{gateway.url}/console/" in gateway.stdout
    assert token not in gateway.stdout + gateway.stderr


def test_a_configured_token_comes_first_and_follows_a_reload(serve, tmp_path):
    for name in ("old", "new"):
        (tmp_path / name).write_text(f"{name}-token\r\n", encoding="utf-8-sig")
    config = "admin_token = {{ file = '{}' }}"
    gateway = serve(AGENT, config=config.format(tmp_path / "old"), env={"DRAGOMAN_ADMIN_TOKEN": "other-token"})

    def accepted():
        def accepts(token):
            with api(gateway, token) as admin:
                return admin.get("/agents").is_success

        return list(filter(accepts, ["old-token", "new-token", "other-token"]))

    wait_until(lambda: "Console" in gateway.stdout)
    gateway.config_path.write_text(config.format(tmp_path / "missing"))
    wait_until(lambda: "admin_token: The file" in gateway.stderr)
    assert accepted() == ["old-token"]
    gateway.config_path.write_text(config.format(tmp_path / "new"))
    wait_until(lambda: accepted() == ["new-token"])
    assert run_dragoman("console", "--token", "--config", gateway.config_path).stdout == "new-token\n"


def test_the_command_makes_no_token_that_no_gateway_has(tmp_path):
    result = run_dragoman("console", "--store", tmp_path / "store.db")
    assert (result.returncode, result.stdout) == (2, "")
    assert "DRAGOMAN_ADMIN_TOKEN" in result.stderr
    assert not list(tmp_path.iterdir())
