// Follows the address bar, fetches what the view needs, and says how old that is.
import { h, show } from './dom.js';
import * as details from './details.js';
import { banner, headline, overview } from './overview.js';
import { card, command, duration, href, link, mark, quiet, time } from './parts.js';

const refreshMs = 1500;
// A tab that nobody sees only keeps its title true.
const hiddenRefreshMs = 30000;
const timeoutMs = 6000;

const element = (id) => document.getElementById(id);

// get returns the JSON of an answer, which has a code if it is a refusal.
async function get(path, parameters, signal) {
  const response = await fetch(`v1/${href(path, parameters).slice(2)}`, { signal });
  return response.json();
}

function currentPlace() {
  const { pathname, searchParams } = new URL(`place:${location.hash.slice(1) || '/'}`);
  // The names in a path hold nothing that needs decoding.
  return { path: pathname.split('/').filter(Boolean), parameters: Object.fromEntries(searchParams) };
}

// viewOf says what a place needs besides the cluster, and how it is drawn from those answers.
function viewOf(place) {
  const [section, name] = place.path;
  const { q, from, unhealthy } = place.parameters;
  const page = { offset: details.offsetOf(place), limit: details.pageSize };
  switch (name ? `${section}/` : section) {
    case 'topics':
      return { needs: [['topics'], { ...page, from }], draw: (c, list) => details.topics(place, list) };
    case 'topics/':
      return { needs: [['topics', name], { ...page, unhealthy }], draw: (c, t) => details.topic(place, t) };
    case 'brokers':
      return { draw: details.allBrokers };
    case 'brokers/':
      return { needs: [['brokers', name], { ...page, unhealthy }], draw: (c, b) => details.broker(place, b, c) };
    case 'timeline':
      return { draw: details.allDecisions };
    case 'search': {
      const of = details.searched(q ?? '');
      return {
        needs: [['topics'], { ...page, q }], mayHave: of.name && [['topics', of.name], { offset: of.partition, limit: 1 }],
        draw: (c, list, owner) => details.search(place, list, owner, c),
      };
    }
    default:
      return { draw: overview };
  }
}

const asSentence = (error) => `${error[0].toUpperCase()}${error.slice(1)}.`;

function withoutCluster(refusal) {
  if (refusal.code === 'loading') return banner('unknown', 'Reading the cluster', 'The store has not answered the first read yet.');
  if (refusal.code !== 'no_cluster') return banner('unknown', 'State unknown', asSentence(refusal.error));
  return [
    banner('unknown', 'No cluster here yet', asSentence(refusal.error)),
    card('Start one', null, h('div.empty', quiet('The first broker makes the cluster, and this page then shows it.'), command('regent broker --id 1 --listen 127.0.0.1:9092'))),
  ];
}

// shown is the last answer: the cluster, when it came, and how its view is drawn.
let shown = { cluster: { code: 'loading' }, at: 0, draw: null };
let serverLost = false;

function render() {
  const known = !shown.cluster.code;
  const c = { ...shown.cluster, stale: shown.cluster.stale || serverLost };
  const age = known && duration(c.age_seconds + (performance.now() - shown.at) / 1000);
  const cause = serverLost ? 'The server of this page does not answer.' : asSentence(c.read_error ?? 'the store is slow to answer, or down');
  show(element('stale'), c.stale && h('p', mark('quarantined'), known && h('b', `This data is stale: it is ${age} old.`), ' ', cause));
  show(element('state'), known && link('#/', mark(c.stale ? 'quarantined' : { healthy: 'healthy', degraded: 'under_replicated', failing: 'offline' }[c.health.level]),
    c.stale ? 'Stale' : headline(c), h('code', { title: 'The cluster’s id' }, c.cluster_id)));
  show(element('main'), known ? shown.draw(c) : withoutCluster(c));
  show(element('footer'), known && h('p', 'The cluster was read at ', time(c.read_at), '. This page refreshes itself, and has the same facts ', link('v1/cluster', 'as JSON'), '.'));
  const title = known ? headline(c) : 'No data';
  show(element('spoken'), title);
  document.title = `${title} · Regent`;
}

function renderNavigation({ path }) {
  const sections = [[undefined, 'Overview'], ['topics', 'Topics'], ['brokers', 'Brokers'], ['timeline', 'Timeline']];
  show(element('nav'), sections.map(([section, text]) => h('a', { href: `#/${section ?? ''}`, 'aria-current': section === path[0] && 'page' }, text)));
}

let timer;
let underWay;
// arriving is set from a change of place until that place is drawn.
let arriving = true;

async function refresh() {
  clearTimeout(timer);
  underWay?.abort();
  const mine = (underWay = new AbortController());
  const view = viewOf(currentPlace());
  const limit = setTimeout(() => mine.abort(), timeoutMs);
  const answers = await Promise.all([[['cluster'], {}], view.needs, view.mayHave].map((asked) => asked && get(...asked, mine.signal))).catch(() => null);
  clearTimeout(limit);
  if (underWay !== mine) return;
  timer = setTimeout(refresh, document.hidden ? hiddenRefreshMs : refreshMs);
  serverLost = answers === null;
  if (answers) {
    const [cluster, needed, optional] = answers;
    const draw = needed?.code ? () => [details.heading(null, 'Nothing to show'), quiet(asSentence(needed.error))] : (c) => view.draw(c, needed, optional);
    shown = { cluster, at: performance.now(), draw };
  }
  render();
  if (arriving && answers) arrive();
}

function arrive() {
  arriving = false;
  window.scrollTo(0, 0);
  element('main').querySelector('tr[aria-current]')?.scrollIntoView({ block: 'center' });
  if (document.activeElement !== element('search') && location.hash) element('main').focus({ preventScroll: true });
}

function go() {
  const place = currentPlace();
  arriving = true;
  if (document.activeElement !== element('search')) element('search').value = place.parameters.q ?? '';
  renderNavigation(place);
  refresh();
}

element('search').addEventListener('input', ({ target }) => {
  const q = target.value.trim();
  const to = q ? href(['search'], { q }) : '#/';
  // One search is one step in the browser's history, however many keys it takes.
  if (currentPlace().path[0] === 'search') location.replace(to);
  else location.assign(to);
});
element('search').form.addEventListener('submit', (event) => {
  event.preventDefault();
  element('main').querySelector('a')?.focus();
});
document.addEventListener('keydown', (event) => {
  if (event.key === '/' && event.target !== element('search') && !event.ctrlKey && !event.metaKey) {
    event.preventDefault();
    element('search').select();
    element('search').focus();
  }
});
document.addEventListener('visibilitychange', () => document.hidden || refresh());
window.addEventListener('hashchange', go);
go();
