"""Makes every call of the `azkaban` package. Arguments: the URL, a zip, and the gate's file."""

import sys
from pathlib import Path
from time import sleep

from azkaban.remote import Execution, Session
from azkaban.util import AzkabanError


def refused(call, *args) -> str:
    try:
        call(*args)
    except AzkabanError as error:
        return str(error)
    raise AssertionError(f"{call.__name__} was not refused")


def reaches(execution: Execution, status: str) -> None:
    while (seen := execution.status)["status"] != status:
        assert seen["endTime"] == -1, seen
        sleep(0.05)


url, archive, gate = sys.argv[1:]
session = Session(url)
session.create_project("shop", "Orders")
assert refused(session.create_project, "shop", "Orders") == "Project already exists."
session.id = "expired"
assert session.upload_project("shop", archive)["version"] == "1"
session.id = "expired"
assert "shop" in [project["projectName"] for project in session.get_projects()["projects"]]
assert session.get_workflows("shop")["flows"] == [{"flowId": "end"}]
assert [node["id"] for node in session.get_workflow_info("shop", "end")["nodes"]] == ["slow", "end"]
assert "not found" in refused(session.get_workflow_info, "shop", "other")

session.id = "expired"
first = Execution.start(session, "shop", "end", properties={"word": "one"})
assert session.get_running_workflows("shop", "end") == {"execIds": [first.exec_id]}
session.pause_execution(first.exec_id)
reaches(first, "PAUSED")
session.resume_execution(first.exec_id)
reaches(first, "RUNNING")
first.cancel()
reaches(first, "KILLED")
assert "isn't running" in refused(first.cancel)

second = Execution.start(
    session, "shop", "end", jobs=["slow"], properties={"word": "two"}, emails=["a@example.test"]
)
Path(gate).touch()
assert list(second.logs(0.05))[-1].endswith("finished with status SUCCEEDED")
assert list(second.job_logs("slow", 0.05)) == ["two"]
assert [node["status"] for node in second.status["nodes"]] == ["SKIPPED", "SUCCEEDED"]
assert session.get_workflow_executions("shop", "end", 1, 1)["executions"][0]["status"] == "KILLED"

session.schedule_workflow("shop", "end", "01/31/2098", "9,21,PM,PDT", "1d")
assert session.get_schedule("shop", "end")["nextExecTime"] == "2098-01-31 21:21:00"
made = session.schedule_cron_workflow("shop", "end", "0 0 2 1 1 ? 2098", concurrent="pipeline:1")
assert session.get_schedule("shop", "end")["scheduleId"] == str(made["scheduleId"])
assert "SLA" in refused(session.get_sla, made["scheduleId"])
session.set_sla(made["scheduleId"], ["a@example.test"], ["slow,FINISH,0:45,true,false"])
assert session.get_sla(made["scheduleId"])["settings"][0]["duration"] == "45m"
session.unschedule_workflow("shop", "end")
assert "schedule" in refused(session.get_schedule, "shop", "end")
session.delete_project("shop")
assert "Delete failed" in refused(session.delete_project, "shop")
