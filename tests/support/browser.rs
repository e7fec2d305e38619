//! Headless Chromium.

use super::{pi::TOOLS, *};

/// Runs each line of its input with the page of a name, as a function that waits by itself.
const DRIVER: &str = r#"
const [playwright, executablePath] = process.argv.slice(1);
const args = ["--disable-gpu", "--disable-quic", "--disable-component-update"];
const browser = await (await import(playwright)).chromium.launch({ executablePath, args });
const [pages, faults] = [{}, []];
for await (const line of (await import("node:readline")).createInterface({ input: process.stdin })) {
  const [name, code, it] = JSON.parse(line);
  if (!pages[name]) {
    const page = (pages[name] = await browser.newPage());
    page.setDefaultTimeout(100000);
    page.on("console", (line) => line.text().includes("Content Security") && faults.push(line.text()));
    page.on("pageerror", (fault) => faults.push(fault.message));
    page.on("request", (request) => (request.url().split('#')[0].includes("?") || request.headers().referer) && faults.push(request.url()));
  }
  const page = pages[name];
  const failed = async (fault) => void faults.push(`${fault.message}\n${await page.innerText("body")}`);
  const value = await eval(`(async () => ${code})()`).catch(failed);
  console.log(JSON.stringify({ value, faults }));
}
await browser.close();
"#;

pub struct Browser(Running);

impl Browser {
    pub fn new(world: &World) -> Self {
        // Debian's `chromium` is a script, with needs of its own.
        let node = world.program(TOOLS.join("node/bin/node")).env("PATH", "/usr/bin:/bin").args([
            "--input-type=module",
            "-e",
            DRIVER,
        ]);
        Self(
            node.args([
                TOOLS.join("browser/node_modules/playwright-core/index.mjs"),
                on_path("chromium"),
            ])
            .converse(),
        )
    }

    #[track_caller]
    pub fn run(&mut self, page: &str, code: &str, it: &[&str]) -> Value {
        let mut said = self.0.ask(json!([page, code, it]), "faults");
        assert_eq!(said["faults"], json!([]), "{code} {it:?}");
        said["value"].take()
    }

    #[track_caller]
    pub fn open(&mut self, page: &str, link: &str) {
        self.run(page, "{ await page.goto(it[0]) }", &[link]);
    }

    #[track_caller]
    pub fn shows(&mut self, page: &str, place: &str, text: &str) {
        self.run(page, "page.locator(it[0], { hasText: it[1] }).first().waitFor()", &[place, text]);
    }

    #[track_caller]
    pub fn submit(&mut self, page: &str, label: &str, text: &str, button: &str) {
        let code = "{ await page.getByLabel(it[0]).fill(it[1]); await page.getByRole('button', { name: it[2], exact: true }).click() }";
        self.run(page, code, &[label, text, button]);
    }

    #[track_caller]
    pub fn offers(&mut self, page: &str) -> Value {
        self.run(
            page,
            "page.locator('form button:visible, .actions button:visible, a:visible, img, b').allInnerTexts()",
            &[],
        )
    }

    #[track_caller]
    pub fn click(&mut self, page: &str, button: &str) {
        self.run(
            page,
            "page.getByRole('button', { name: it[0], exact: true }).first().click()",
            &[button],
        );
    }

    #[track_caller]
    pub fn tab(&mut self, page: &str, name: &str) {
        self.run(page, "page.locator('.tabs button', { hasText: it[0] }).click()", &[name]);
    }

    #[track_caller]
    pub fn task(&mut self, page: &str, id: &str) {
        self.run(page, "page.locator('#tasks button', { has: page.getByText(it[0], { exact: true }) }).click()", &[id]);
        self.shows(page, "#panel h2", id);
    }

    #[track_caller]
    pub fn text(&mut self, page: &str, place: &str) -> String {
        self.run(page, "page.innerText(it[0])", &[place]).as_str().unwrap().to_owned()
    }

    /// Waits until the first match is on the screen.
    #[track_caller]
    pub fn sees(&mut self, page: &str, place: &str) {
        let code = "{ await page.locator(it[0]).first().waitFor(); await page.locator(it[0]).first().evaluate((element) => \
            new Promise((seen) => new IntersectionObserver((all) => all.at(-1).isIntersecting && seen()).observe(element))) }";
        self.run(page, code, &[place]);
    }

    #[track_caller]
    pub fn resize(&mut self, page: &str, width: &str, height: &str, scheme: &str) {
        let code = "{ await page.setViewportSize({ width: +it[0], height: +it[1] }); await page.emulateMedia({ colorScheme: it[2] }) }";
        self.run(page, code, &[width, height, scheme]);
    }

    /// Only where `CWCTL_SCREENSHOTS` names a folder for them.
    pub fn screenshot(&mut self, page: &str, name: &str) {
        if let Ok(folder) = std::env::var("CWCTL_SCREENSHOTS") {
            self.run(
                page,
                "{ await page.screenshot({ path: it[0] }) }",
                &[&format!("{folder}/{name}.png")],
            );
        }
    }

    pub fn close(self) {
        self.0.finish().exits(0);
    }
}
