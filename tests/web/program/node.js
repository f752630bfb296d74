import { text } from 'node:stream/consumers';
import * as tenspeed from 'tenspeed';
import { perform } from './tasks.js';

// The process must then end by itself, whatever threads it has.
console.log(JSON.stringify(await perform(tenspeed, JSON.parse(await text(process.stdin)))));
