import { suiteApart } from "../support/config.ts";

const config = suiteApart("upgrade");
config.test.globalSetup.push("test/upgrade/build-releases.ts");

export default config;
