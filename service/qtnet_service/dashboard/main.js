// Start: the sign-in form, or the dashboard.

import { token } from "./session.js";
import { startShell } from "./shell.js";
import { signIn } from "./views/sign-in.js";

if (token()) startShell(document.body);
else signIn(document.body);
