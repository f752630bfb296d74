import { env } from './tenspeed/index.js';
import { startClassifier } from './classify.js';
import { startInspector } from './inspect.js';
import { Panel } from './panel.js';

// The engine loads and runs in a worker, so the page stays responsive.
env.wasm.proxy = true;

startClassifier(new Panel('#classify'));
startInspector(new Panel('#inspect'));

// A file that misses both panels would replace the page.
for (const type of ['dragover', 'drop']) addEventListener(type, (event) => event.preventDefault());
