import shutil

import numpy as np
import pytest
from cells import TALL, observe, path, probe

from kinema4d_ros import check_plan
from kinema4d_ros.report.results import save_result

# Where the tall box's colour is on the canvas: how many pixels, and their mean row.
FIND_BOX = """([r, g, b]) => {
  const canvas = document.getElementById("points");
  const {data} = canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height);
  let count = 0, rows = 0, columns = 0;
  for (let at = 0; at < data.length; at += 4)
    if (data[at] == r && data[at + 1] == g && data[at + 2] == b) {
      count++, rows += Math.floor(at / 4 / canvas.width), columns += at / 4 % canvas.width;
    }
  return [count, rows / count, columns / count];
}"""


@pytest.mark.lengthy
def test_the_report_works_offline_in_a_browser(tmp_path, model):
    from playwright.sync_api import sync_playwright

    if not (browser_path := next(filter(None, map(shutil.which, ("chromium", "google-chrome"))), None)):
        pytest.skip("there is no chromium on the PATH")
    seen = observe(TALL)
    result = check_plan(probe(), seen, path((0.08, 0, 0.15)), model)
    save_result(tmp_path, result)
    color = np.median(seen.color.reshape(-1, 3)[result.context.scene.objects[0].pixels], axis=0).tolist()
    with sync_playwright() as playwright:
        page, errors, requests = playwright.chromium.launch(executable_path=browser_path).new_page(), [], []
        page.on("pageerror", lambda error: errors.append(error))
        page.on("request", lambda request: requests.append(request.url[:5]))
        page.goto((tmp_path / "report.html").as_uri())
        assert (page.inner_text("h1"), "topple" in page.inner_text("table")) == ("UNSAFE", True)
        page.wait_for_function("document.querySelector('video').videoWidth == 480")

        line = np.array([pair.split(",") for pair in page.get_attribute("polyline", "points").split()], float)
        times, gaps = (line[:, 0] - 60) / 620 * 2, (170 - line[:, 1]) / 1500
        early = times < 1
        assert np.allclose(gaps[early], np.clip(0.115 - 0.115 * times[early], 0, 0.1), atol=0.005)

        standing = page.evaluate(FIND_BOX, color)
        page.focus("#time")
        page.keyboard.press("End")
        fallen = page.evaluate(FIND_BOX, color)
        assert page.inner_text("#now") == f"{result.prediction.times[-1]:.2f} s"
        assert standing[0] > 500 and fallen[1] > standing[1] + 15 and fallen[2] > standing[2] + 30
        page.hover("#points")
        page.mouse.down()
        page.mouse.move(100, 300, steps=3)
        assert page.evaluate(FIND_BOX, color) != fallen
    assert (errors, set(requests) - {"data:"}) == ([], {"file:"})
