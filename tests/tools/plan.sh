#!/bin/sh
# shellcheck source=tests/tools/common.sh
. "$(dirname "$0")/common.sh"

exits 0 "$latcomm" --help
prints out '^  plan '
exits 0 "$latcomm" --version
prints out '^latcomm [0-9]+\.[0-9]+\.[0-9]+'
exits 0 "$latcomm" plan --help
prints out '--per-host'
refuses 'Usage: latcomm'
refuses "no command 'paln'" paln

# Faces are 40 bytes. Of a host's 64, a 4x4 block sends 16 to other hosts, and a row of 16 ranks sends 32.
exits 0 "$latcomm" plan --lattice 64,64 --ranks 256 --per-host 16 --site-bytes 10 --csv
prints out '^grid,local,even,host_block,on_host,off_host,plain_off_host,gain$'
[ "$(sed -n 2p "$scratch/out")" = 16x16,4x4,yes,4x4,1920,640,1280,2.00 ] || fail "the best grid is wrong"
has_lines 6 .
cp "$scratch/out" "$scratch/clean"
exits 0 "$latcomm" PLAN --lattice ' 64X64 ' --ranks=256 --per-host 16 --site-bytes 1e1 --csv
cmp "$scratch/out" "$scratch/clean" || fail "the spelling of the options changed the table"

exits 0 "$latcomm" plan --lattice 96,96,96,192 --ranks 1024 --per-host 4 --site-bytes 96 --top 3
has_lines 3 '^[0-9x]+ +[0-9x]+ +yes '
exits 0 "$latcomm" plan --lattice 96,96,96,192 --ranks 100000 --per-host 4
has_lines 10 '^[0-9x]+ +[0-9x]+ +no '
exits 0 "$latcomm" plan --lattice 8,8,8,8 --ranks 16 --per-host 6
prints out 'Hosts differ in size.*falls back'

exits 0 "$latcomm" plan --lattice 64,64,64,96 --ranks 96 --per-host 4 --even
has_lines 10 '^[0-9x]+ +[0-9x]+ +yes '
exits 0 "$latcomm" plan --lattice 16,24 --ranks 6 --multiple 8,4 --csv
has_lines 1 '^2x3,8x8,yes'
has_lines 1 '^1x6,16x4,yes'
has_lines 3 .
exits 1 "$latcomm" plan --lattice 8,8,8,8 --ranks 6 --even
prints err 'no grid of 6 ranks cuts the lattice 8,8,8,8 into equal blocks'
refuses '--multiple needs 4 numbers' plan --lattice 8,8,8,8 --ranks 2 --multiple 4
refuses "--multiple '4,0'" plan --lattice 8,8 --ranks 2 --multiple 4,0

exits 1 "$latcomm" plan --lattice 4,4,4,4 --ranks 7
prints err 'no grid of 7 ranks'
exits 1 "$latcomm" plan --lattice 1e9,1e9,1e9 --ranks 2
prints err 'overflows'
refuses '--lattice is required' plan --ranks 4
refuses '--ranks is required' plan --lattice 4
refuses "--lattice '8,8,0,8'" plan --lattice 8,8,0,8 --ranks 4
refuses "--ranks '1e9'.*from 1 to" plan --lattice 8,8 --ranks 1e9
refuses "unexpected argument '8'" plan --lattice 8 8 --ranks 4
refuses 'hosts' plan --hosts 4
"$latcomm" plan --lattice 8 --ranks 2 >/dev/full 2>"$scratch/err" && fail "a full disk went unnoticed"
prints err 'could not be written'
