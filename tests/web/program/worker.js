import * as tenspeed from './node_modules/tenspeed/dist/index.js';
import { perform } from './tasks.js';

onmessage = ({ data }) => perform(tenspeed, data).then(postMessage, reportError);
