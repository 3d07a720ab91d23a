// Uses the report's page with a real pointer and real keys. `tests/cli/page.rs` runs this in a folder
// of logs, with the command in XRAY and the browser's name in XRAY_BROWSER.

import "./findings.js";
import "./functions.js";
import "./flames.js";
import "./timeline.js";
import "./whole-page.js";
