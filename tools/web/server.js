// Serves folders on a loopback port, for the tests and the benchmark.

import {createReadStream} from 'node:fs';
import {stat} from 'node:fs/promises';
import {createServer} from 'node:http';
import {extname, join} from 'node:path';

const TYPES = {'.html': 'text/html', '.js': 'text/javascript', '.wasm': 'application/wasm'};
const ISOLATION = {'Cross-Origin-Opener-Policy': 'same-origin', 'Cross-Origin-Embedder-Policy': 'require-corp'};

// `folders` maps the starts of paths, such as '/models/', to folders. The first that fits serves. '/' is an empty page.
export async function serve(folders, {isolated}) {
  const server = createServer(async (request, response) => {
    const path = new URL(request.url, 'http://127.0.0.1').pathname;
    const headers = {'Access-Control-Allow-Origin': '*', ...(isolated && ISOLATION)};
    if (path === '/') return response.writeHead(200, {...headers, 'Content-Type': 'text/html'}).end('<!doctype html>');
    const start = Object.keys(folders).find(start => path.startsWith(start));
    const file = start && join(folders[start], path.slice(start.length));
    if (!(await stat(file).catch(() => null))?.isFile()) return response.writeHead(404, headers).end();
    response.writeHead(200, {...headers, 'Content-Type': TYPES[extname(file)] ?? 'application/octet-stream'});
    createReadStream(file).pipe(response);
  });
  await new Promise(resolve => server.listen(0, '127.0.0.1', resolve));
  server.unref();
  return `http://127.0.0.1:${server.address().port}`;
}
