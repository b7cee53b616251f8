// Drives a headless Chromium, or the browser in FRIT_CHROMIUM, through its DevTools pipe.

import {spawn} from 'node:child_process';
import {once} from 'node:events';
import {mkdtempSync, rmSync} from 'node:fs';
import {tmpdir} from 'node:os';
import {join} from 'node:path';

const FLAGS = [
  '--headless',
  '--remote-debugging-pipe',
  '--disable-gpu',
  '--no-sandbox', // Containers do not allow one, and the pages are the project's own.
  '--disable-background-networking',
  '--disable-component-update',
  '--no-first-run',
  '--no-proxy-server',
  '--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1', // Nothing leaves the machine.
];

export class Chromium {
  #profile = mkdtempSync(join(tmpdir(), 'frit-chromium-'));
  #process;
  #ended;
  #pending = new Map();
  #nextId = 0;

  constructor() {
    const stdio = ['ignore', 'ignore', 'pipe', 'pipe', 'pipe'];
    this.#process = spawn(process.env.FRIT_CHROMIUM ?? 'chromium', [...FLAGS, `--user-data-dir=${this.#profile}`], {
      stdio,
    });
    let log = '';
    this.#process.stderr.on('data', text => (log += text));
    this.#ended = once(this.#process, 'close').then(
      () => new Error(`Chromium has ended\n${log}`),
      error => error,
    );
    let unread = '';
    this.#process.stdio[4].setEncoding('utf8').on('data', text => {
      const messages = (unread + text).split('\0');
      unread = messages.pop();
      for (const message of messages) this.#receive(JSON.parse(message));
    });
  }

  async open(url) {
    const {targetId} = await this.#send('Target.createTarget', {url: 'about:blank'});
    const {sessionId} = await this.#send('Target.attachToTarget', {targetId, flatten: true});
    const send = (method, params) => this.#send(method, params, sessionId);
    await send('Page.enable');
    await Promise.all([this.#expect(`${sessionId} Page.loadEventFired`), send('Page.navigate', {url})]);
    return {
      // Calls the function in the page. Its arguments and its result must be JSON.
      async evaluate(body, ...args) {
        const expression = `(${body})(...${JSON.stringify(args)})`;
        const reply = await send('Runtime.evaluate', {expression, awaitPromise: true, returnByValue: true});
        if (reply.exceptionDetails) throw new Error(reply.result.description);
        return reply.result.value;
      },
      screenshot: async () => Buffer.from((await send('Page.captureScreenshot')).data, 'base64'),
      close: () => this.#send('Target.closeTarget', {targetId}),
    };
  }

  async countWorkers() {
    const {targetInfos} = await this.#send('Target.getTargets');
    return targetInfos.filter(target => target.type === 'worker').length;
  }

  async close() {
    this.#send('Browser.close').catch(() => {}); // It may end before it answers.
    await this.#ended;
    rmSync(this.#profile, {recursive: true, force: true, maxRetries: 5});
  }

  #send(method, params = {}, sessionId = undefined) {
    const id = ++this.#nextId;
    this.#process.stdio[3].write(`${JSON.stringify({id, method, params, sessionId})}\0`);
    return this.#expect(id);
  }

  // Waits for the reply of this number, or for the event of this session and name.
  #expect(key) {
    return new Promise((resolve, reject) => {
      this.#pending.set(key, ({result, error}) => (error ? reject(new Error(error.message)) : resolve(result)));
      this.#ended.then(reject);
    });
  }

  #receive(message) {
    const key = message.id ?? `${message.sessionId} ${message.method}`;
    this.#pending.get(key)?.(message);
    this.#pending.delete(key);
  }
}
