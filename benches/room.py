"""A room's page in headless Chromium."""

import json
import shutil
from collections.abc import Iterator
from statistics import median

from world import TOOLS, World, percentile_99, row

FILES = 1000

# Each round has a new browser context, and so no cache. Scrolling is by the wheel's pace, 60 pixels a frame.
DRIVER = """
const [playwright, executablePath, url] = process.argv.slice(1);
const browser = await (await import(playwright)).chromium.launch({ executablePath, args: ["--disable-gpu"] });
const firsts = [];
let page;
for (let round = 0; round < 7; round++) {
  await page?.close();
  page = await browser.newPage({ viewport: { width: 1440, height: 900 } });
  await page.goto(url, { waitUntil: "commit" });
  firsts.push(await page.evaluate(async () => {
    while (!document.querySelector("code.added")) await new Promise(requestAnimationFrame);
    await new Promise(requestAnimationFrame);
    return performance.now();
  }));
}
const frames = await page.evaluate(async () => {
  const times = [];
  for (let frame = 0; frame < 900; frame++) {
    times.push(await new Promise(requestAnimationFrame));
    scrollBy(0, 60);
  }
  return times.slice(1).map((time, at) => time - times[at]);
});
console.log(JSON.stringify({ firsts, frames }));
await browser.close();
"""


def source(file: int, word: str) -> str:
    """120 lines of Python, of which six have the word."""
    function = "def f{0}(items: list[int]) -> int:\n    # Sums them.\n    return sum(items) + {1}  # {2}\n\n"
    return "".join(function.format(at, file, "same" if at % 5 else word) for at in range(30))


def many_files(world: World) -> Iterator[str]:
    for file in range(FILES):
        path = world.work / f"src/part{file // 25:02}/file{file:04}.py"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(source(file, "before"))
    identity = ["-c", "user.name=bench", "-c", "user.email=bench@example.invalid"]
    world.output("git", "init", "--quiet")
    world.output("git", "add", "--all")
    world.output("git", *identity, "commit", "--quiet", "--message", "Begin")
    change = "sed -i s/before/after/ src/*/*.py"
    run = world.cwctl("exec", "--write", "--isolation", "worktree", "--", "sh", "-c", change)
    world.cwctl("wait", run["id"])
    library = str(TOOLS / "browser/node_modules/playwright-core/index.mjs")
    browser, url = shutil.which("chromium") or "chromium", world.cwctl("open", run["id"])["url"]
    found = json.loads(world.output("node", "--input-type=module", "-e", DRIVER, library, browser, url))
    yield row(f"A page with {FILES:,} changed files, until the first is drawn", median(found["firsts"]), most=1000)
    yield row("The same: a frame while scrolling, median", median(found["frames"]), most=17)
    yield row("The same: 99th percentile", percentile_99(found["frames"]), most=50)
