// The words and the small pieces that several views share.
import { h } from './dom.js';

// The states of a partition, the worst first. Each has a mark of its own shape in page.css.
export const states = {
  offline: 'offline',
  quarantined: 'quarantined',
  under_minimum: 'under minimum',
  under_replicated: 'under-replicated',
  moving: 'moving',
  deleting: 'being deleted',
  healthy: 'healthy',
};

const brokerMarks = { live: 'healthy', leaving: 'moving', unreachable: 'under_minimum', failed: 'offline', down: 'offline', removed: 'deleting' };

const shardStates = { offline: 'unowned', moving: 'in handover', healthy: 'owned' };

// stateWord names a state, in the words of single-owner topics if it is about shards.
export const stateWord = (state, shard) => (shard && shardStates[state]) || states[state];

export const number = (n) => n.toLocaleString('en-US');
export const count = (n, noun) => `${number(n)} ${noun}${n === 1 ? '' : 's'}`;
export const percent = (share) => `${Math.round(share * 100)}%`;

export function duration(seconds) {
  if (seconds < 1) return `${Math.round(seconds * 1000)} ms`;
  if (seconds < 90) return `${Math.round(seconds)} s`;
  if (seconds < 90 * 60) return `${Math.round(seconds / 60)} min`;
  return seconds < 48 * 3600 ? `${Math.round(seconds / 3600)} h` : `${Math.round(seconds / 86400)} days`;
}

export function time(text) {
  const at = new Date(text);
  const day = at.toDateString() === new Date().toDateString() ? '' : `${at.toLocaleDateString(undefined, { month: 'short', day: 'numeric' })} `;
  return h('time', { datetime: text, title: at.toString() }, day + at.toLocaleTimeString('en-GB'));
}

// href gives the address of a view, without the parameters that are unset.
export function href(path, parameters = {}) {
  const query = new URLSearchParams(Object.entries(parameters).filter(([, value]) => value !== undefined && value !== '')).toString();
  return `#/${path.map(encodeURIComponent).join('/')}${query && `?${query}`}`;
}

export const link = (to, ...content) => h('a', { href: to }, content);
export const topicLink = (name) => link(href(['topics', name]), name);
export const partitionHref = (p) => href(['topics', p.topic], { partition: p.partition });
export const partitionLink = (p) => link(partitionHref(p), `${p.topic}-${p.partition}`);
export const brokerLink = (id, text = id) => link(href(['brokers', id]), text);
export const joined = (items, between = ', ') => items.map((item, i) => [i > 0 && between, item]);

export const mark = (state) => h(`span.mark.${state}`, { 'aria-hidden': 'true' });
export const marked = (state, ...text) => h('span.marked', mark(state), h('span', text));
export const brokerState = (b) => marked(brokerMarks[b.state], b.state);
export const quiet = (...text) => h('p.quiet', text);
export const command = (text) => h('code.command', text);

export function card(title, aside, ...content) {
  return h('section.card', { 'aria-label': title }, h('div.card-head', h('h2', title), aside && h('div.aside', aside)), content);
}

export function facts(pairs) {
  return h('dl.facts', pairs.filter(Boolean).map(([name, ...value]) => h('div', h('dt', name), h('dd', value))));
}

export function table(headings, rows) {
  return h('div.scroll', h('table', h('thead', h('tr', headings.map((text) => h('th', { scope: 'col' }, text)))), h('tbody', rows)));
}

export const row = (cells, attributes = {}) => h('tr', attributes, cells.map((cell) => h('td', cell)));

// troubles says in words what the marks of some partitions show, the worst first.
export function troubles(summary, most = Infinity) {
  const found = Object.keys(states).filter((state) => state !== 'healthy' && summary.states[state] > 0);
  if (found.length === 0) return summary.unreadable ? marked('quarantined', 'unreadable') : h('span.muted', stateWord('healthy', summary.single_owner));
  return legend(summary, found.slice(0, most));
}

export function legend(summary, shown = Object.keys(states).filter((state) => summary.states[state] > 0)) {
  return h('span.troubles', shown.map((state) => marked(state, `${number(summary.states[state])} ${stateWord(state, summary.single_owner)}`)));
}

// cells draws a map. It is a shortcut for the mouse: the text and the links beside it lead to the same facts.
export function cells(list, shards) {
  return h('div.cells', { 'aria-hidden': 'true' }, list.map((c) => {
    const name = `${c.topic}-${c.partition}`;
    const word = stateWord(c.state, shards);
    const title = c.count === 1 ? `${name}: ${word}` : `${number(c.alike)} of ${number(c.count)} ${word}, starting with ${name}`;
    return h(`a.mark.${c.state}`, { href: partitionHref(c), tabindex: -1, title });
  }));
}

export function scale(list) {
  const most = Math.max(1, ...list.map((c) => c.count));
  return quiet(most === 1 ? 'Each square is a partition.' : `Each square is up to ${number(most)} partitions, and shows the worst of them.`);
}

function subject(note) {
  const broker = /^broker (\d+)$/.exec(note.subject);
  if (broker) return brokerLink(broker[1], note.subject);
  if (!note.topic) return note.subject;
  const partition = note.subject.startsWith(`${note.topic}-`) ? note.subject.slice(note.topic.length + 1) : undefined;
  return link(href(['topics', note.topic], { partition }), note.subject);
}

// The controller gives the subject "others" to a note that counts what it did not list.
const noteText = (n) => [n.subject !== 'others' && [h('b', subject(n)), ': '], n.text, n.alike > 0 && h('span.muted', ` (and ${number(n.alike)} like it)`)];

export const noteList = (notes) => h('ul.notes', notes.map((n) => h('li', noteText(n))));

export function timeline(notes) {
  if (notes.length === 0) return quiet('There is no recent decision.');
  return h('ol.timeline', notes.map((n) => h('li', time(n.time), h('span', noteText(n)))));
}

// meter fills a share of a track. The kind "load" has a tick at the middle, for an even share.
export const meter = (share, kind = 'progress') => h(`span.meter.${kind}`, { 'aria-hidden': 'true' }, h('span', { width: percent(Math.min(share, 1)) }));
